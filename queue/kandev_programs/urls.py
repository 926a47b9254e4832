from django.urls import path

from kandev_programs import api

urlpatterns = [
    path("api/tasks/<id:task_id>/run", api.RunView.as_view()),
]
