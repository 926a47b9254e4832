from django.urls import path

from kandev.joins import views

urlpatterns = [
    path("api/dictation", views.Dictation.as_view()),
    path(
        "api/sessions/<id:session_id>/minutes/items/<int:item_id>/task",
        views.ActionTask.as_view(),
        name="action-item-task",
    ),
    path("excerpt-targets", views.excerpt_targets, name="excerpt-targets"),
    path("sessions/<id:session_id>/excerpt", views.QueueExcerpt.as_view(), name="queue-excerpt"),
]
