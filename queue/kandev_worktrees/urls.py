from django.urls import path

from kandev_worktrees import views
from kandev_worktrees.api import changes, checkpoints, files

urlpatterns = [
    path("tasks/<id:task_id>/files/panel", views.panel, name="task-files-panel"),
    path("tasks/<id:task_id>/files/folder", views.folder),
    path("tasks/<id:task_id>/files/file", views.file),
    path("tasks/<id:task_id>/files/image", views.image, name="task-image"),
    path("api/tasks/<id:task_id>/changes", changes.ChangesView.as_view()),
    path("api/tasks/<id:task_id>/changes/file", changes.PatchView.as_view()),
    path("api/tasks/<id:task_id>/changes/discard", checkpoints.DiscardView.as_view()),
    path("api/tasks/<id:task_id>/checkpoints", checkpoints.CheckpointsView.as_view()),
    path("api/tasks/<id:task_id>/checkpoints/<id:checkpoint_id>/restore", checkpoints.RestoreView.as_view()),
    path("api/tasks/<id:task_id>/files", files.FolderView.as_view()),
    path("api/tasks/<id:task_id>/files/search", files.SearchView.as_view()),
    path("api/tasks/<id:task_id>/files/content", files.ContentView.as_view()),
]
