from django.urls import path

from kandev_sessions import api

urlpatterns = [
    path("api/sessions/<id:session_id>/transcript", api.SessionTranscript.as_view()),
    path("api/sessions/<id:session_id>/export/<id:extension>", api.SessionExport.as_view(), name="session-export"),
    path("api/sessions/<id:session_id>/name", api.SessionName.as_view()),
    path("api/sessions/<id:session_id>/tags", api.SessionTags.as_view()),
    path("api/tags", api.TagList.as_view()),
]
