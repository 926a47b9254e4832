from django.urls import path

from kandev_queue import api

urlpatterns = [
    path("api/sessions/<id:session_id>/queue", api.QueueView.as_view()),
    path("api/sessions/<id:session_id>/queue/entries/<id:entry_id>", api.EntryView.as_view()),
    path("api/sessions/<id:session_id>/queue/receipt", api.ReceiptView.as_view()),
    path("api/sessions/<id:session_id>/resume-at", api.ResumeAtView.as_view()),
    path("api/settings/queue", api.QueueSettingsView.as_view()),
    path("api/attachments", api.AttachmentsView.as_view()),
    path("api/attachments/<id:attachment_id>", api.AttachmentView.as_view(), name="attachment"),
]
