"""The two session routes whose methods belong to different apps."""

from django.urls import path

from kandev_sessions.api import SessionDetail, SessionList

urlpatterns = [
    path("api/sessions", SessionList.as_view()),
    path("api/sessions/<id:session_id>", SessionDetail.as_view()),
]
