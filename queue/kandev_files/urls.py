from django.urls import path

from kandev_files import api, views

urlpatterns = [
    path("tasks/<id:task_id>/files/panel", views.panel, name="task-files-panel"),
    path("tasks/<id:task_id>/files/folder", views.folder),
    path("tasks/<id:task_id>/files/file", views.file),
    path("tasks/<id:task_id>/files/image", views.image, name="task-image"),
    path("api/tasks/<id:task_id>/files", api.FolderView.as_view()),
    path("api/tasks/<id:task_id>/files/search", api.SearchView.as_view()),
    path("api/tasks/<id:task_id>/files/content", api.ContentView.as_view()),
]
