from django.urls import path

from kandev.joins import views

urlpatterns = [
    path("api/dictation", views.Dictation.as_view()),
    path("excerpt-targets", views.excerpt_targets, name="excerpt-targets"),
    path("sessions/<id:session_id>/excerpt", views.QueueExcerpt.as_view(), name="queue-excerpt"),
]
