from django.urls import path
from rest_framework.routers import SimpleRouter

from kandev_queue import api, saved_prompts

router = SimpleRouter(trailing_slash=False)
router.register("api/saved-prompts", saved_prompts.SavedPromptViewSet, "api-saved-prompt")

urlpatterns = [
    *router.urls,
    path("api/sessions/<id:session_id>/queue", api.QueueView.as_view()),
    path("api/sessions/<id:session_id>/queue/entries/<id:entry_id>", api.EntryView.as_view()),
    path("api/sessions/<id:session_id>/queue/receipt", api.ReceiptView.as_view()),
    path("api/sessions/<id:session_id>/resume-at", api.ResumeAtView.as_view()),
    path("api/sessions/<id:session_id>/approve-plan", api.ApprovePlanView.as_view()),
    path("api/settings/queue", api.QueueSettingsView.as_view()),
    path("api/attachments", api.AttachmentsView.as_view()),
    path("api/attachments/<id:attachment_id>", api.AttachmentView.as_view(), name="attachment"),
]
