from django.urls import path

from kandev_programs import api, views

urlpatterns = [
    path("tasks/<id:task_id>/terminal", views.terminal, name="task-terminal"),
    path("tasks/<id:task_id>/terminal/panel", views.panel, {"page": "task-terminal"}, name="task-terminal-panel"),
    path("tasks/<id:task_id>/app", views.app, name="task-app"),
    path("tasks/<id:task_id>/app/panel", views.panel, {"page": "task-app"}, name="task-app-panel"),
    path("apps/<id:name>", views.ticket, name="app-ticket"),
    path("api/tasks/<id:task_id>/run", api.RunView.as_view()),
]
