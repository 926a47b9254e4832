from django.urls import include, path
from rest_framework.routers import SimpleRouter

from kandev_workflow.api import checkpoints, review, sessions, shipping, tasks, workspaces
from kandev_workflow.api import files as files_api
from kandev_workflow.api import steps as steps_api
from kandev_workflow.views import board, changes, files, forge, removal, starting, steps, task_lists

router = SimpleRouter(trailing_slash=False)
router.register("api/workspaces", workspaces.WorkspaceViewSet, "api-workspace")
router.register("api/tasks", tasks.TaskViewSet, "api-task")

workspace_pages = [
    path("columns", board.columns, name="board-columns"),
    path("new-task", starting.new_task, name="board-new-task"),
    path("branches", starting.branches, name="workspace-branches"),
    path("new-tasks", task_lists.new_tasks, name="board-new-tasks"),
    path("archived", board.archived, name="archived-tasks"),
    path("delete", removal.delete_workspace, name="workspace-delete"),
    path("forge", forge.edit, name="forge"),
    path("steps", steps.overview, name="steps"),
    path("steps/new", steps.edit, name="step-add"),
    path("steps/<id:step_id>", steps.edit, name="step"),
    path("steps/<id:step_id>/position/<int:position>", steps.reorder, name="step-reorder"),
    path("steps/<id:step_id>/delete", steps.delete, name="step-delete"),
]

task_pages = [
    path("history", board.history, name="task-history"),
    path("archive", removal.archive_task, name="task-archive"),
    path("delete", removal.delete_task, name="task-delete"),
    path("changes", changes.page, name="task-changes"),
    path("changes/panel", changes.panel, name="task-changes-panel"),
    path("changes/step", changes.step, name="task-step"),
    path("changes/files", changes.files, name="task-changes-files"),
    path("changes/file", changes.patch),
    path("changes/image", changes.image, name="task-changes-image"),
    path("changes/resolve", changes.resolve),
    path("changes/restore", changes.restore),
    path("files/panel", files.panel, name="task-files-panel"),
    path("files/folder", files.folder),
    path("files/file", files.file),
    path("files/image", files.image, name="task-image"),
]

urlpatterns = [
    path("board", board.last_board),
    path("task-lists/preview", task_lists.preview, name="task-list-preview"),
    path("workspaces/<id:workspace_id>", board.page, name="board"),
    path("workspaces/<id:workspace_id>/", include(workspace_pages)),
    path("tasks/<id:task_id>/", include(task_pages)),
    *router.urls,
    path("api/tasks/<id:task_id>/sessions", sessions.TaskSessionsView.as_view()),
    path("api/tasks/<id:task_id>/hand-over", sessions.HandOverView.as_view()),
    path("api/tasks/<id:task_id>/changes", review.ChangesView.as_view()),
    path("api/tasks/<id:task_id>/changes/file", review.PatchView.as_view()),
    path("api/tasks/<id:task_id>/comments", review.CommentsView.as_view()),
    path("api/tasks/<id:task_id>/changes/discard", checkpoints.DiscardView.as_view()),
    path("api/tasks/<id:task_id>/checkpoints", checkpoints.CheckpointsView.as_view()),
    path("api/tasks/<id:task_id>/checkpoints/<id:checkpoint_id>/restore", checkpoints.RestoreView.as_view()),
    path("api/tasks/<id:task_id>/files", files_api.FolderView.as_view()),
    path("api/tasks/<id:task_id>/files/search", files_api.SearchView.as_view()),
    path("api/tasks/<id:task_id>/files/content", files_api.ContentView.as_view()),
    path("api/tasks/<id:task_id>/review", review.ReviewView.as_view()),
    path("api/tasks/<id:task_id>/review/<id:comment_id>", review.DraftView.as_view()),
    path("api/tasks/<id:task_id>/merge", review.MergeView.as_view()),
    path("api/tasks/<id:task_id>/base", shipping.BaseView.as_view()),
    path("api/tasks/<id:task_id>/update-from-base", shipping.UpdateView.as_view()),
    path("api/tasks/<id:task_id>/push", shipping.PushView.as_view()),
    path("api/tasks/<id:task_id>/pull-request", shipping.PullRequestView.as_view()),
    path("api/tasks/<id:task_id>/pull-request/refresh", shipping.RefreshView.as_view()),
    path("api/tasks/<id:task_id>/pull-request/prompt", shipping.NotePromptView.as_view()),
    path("api/workspaces/<id:workspace_id>/forge", shipping.ForgeView.as_view()),
    path("api/workspaces/<id:workspace_id>/issue", shipping.IssueView.as_view()),
    path("api/workspaces/<id:workspace_id>/steps", steps_api.StepsView.as_view()),
    path("api/workspaces/<id:workspace_id>/steps/<id:step_id>", steps_api.StepView.as_view()),
    path("api/workspaces/<id:workspace_id>/apply-template", steps_api.TemplateView.as_view()),
    path("api/sessions/<id:session_id>/make-current", sessions.MakeCurrentView.as_view()),
]
