from django.urls import path

from kandev_worktrees.api import changes, checkpoints

urlpatterns = [
    path("api/tasks/<id:task_id>/changes", changes.ChangesView.as_view()),
    path("api/tasks/<id:task_id>/changes/file", changes.PatchView.as_view()),
    path("api/tasks/<id:task_id>/changes/discard", checkpoints.DiscardView.as_view()),
    path("api/tasks/<id:task_id>/checkpoints", checkpoints.CheckpointsView.as_view()),
    path("api/tasks/<id:task_id>/checkpoints/<id:checkpoint_id>/restore", checkpoints.RestoreView.as_view()),
]
