from django.urls import include, path
from rest_framework.routers import SimpleRouter

from kandev_workflow.api import comments, merging, sessions, tasks, workspaces
from kandev_workflow.api import steps as steps_api
from kandev_workflow.views import removal, steps, task_lists

router = SimpleRouter(trailing_slash=False)
router.register("api/workspaces", workspaces.WorkspaceViewSet, "api-workspace")
router.register("api/tasks", tasks.TaskViewSet, "api-task")

workspace_pages = [
    path("new-tasks", task_lists.new_tasks, name="board-new-tasks"),
    path("delete", removal.delete_workspace, name="workspace-delete"),
    path("steps", steps.overview, name="steps"),
    path("steps/new", steps.edit, name="step-add"),
    path("steps/<id:step_id>", steps.edit, name="step"),
    path("steps/<id:step_id>/position/<int:position>", steps.reorder, name="step-reorder"),
    path("steps/<id:step_id>/delete", steps.delete, name="step-delete"),
]

task_pages = [
    path("archive", removal.archive_task, name="task-archive"),
    path("delete", removal.delete_task, name="task-delete"),
]

urlpatterns = [
    path("task-lists/preview", task_lists.preview, name="task-list-preview"),
    path("workspaces/<id:workspace_id>/", include(workspace_pages)),
    path("tasks/<id:task_id>/", include(task_pages)),
    *router.urls,
    path("api/tasks/<id:task_id>/sessions", sessions.TaskSessionsView.as_view()),
    path("api/tasks/<id:task_id>/hand-over", sessions.HandOverView.as_view()),
    path("api/tasks/<id:task_id>/approve", merging.ApprovalView.as_view()),
    path("api/tasks/<id:task_id>/merge", merging.MergeView.as_view()),
    path("api/tasks/<id:task_id>/run-tests", merging.RunTestsView.as_view()),
    path("api/tasks/<id:task_id>/comments", comments.CommentsView.as_view()),
    path("api/tasks/<id:task_id>/review", comments.ReviewView.as_view()),
    path("api/tasks/<id:task_id>/review/<id:comment_id>", comments.DraftView.as_view()),
    path("api/workspaces/<id:workspace_id>/steps", steps_api.StepsView.as_view()),
    path("api/workspaces/<id:workspace_id>/steps/<id:step_id>", steps_api.StepView.as_view()),
    path("api/workspaces/<id:workspace_id>/apply-template", steps_api.TemplateView.as_view()),
    path("api/sessions/<id:session_id>/make-current", sessions.MakeCurrentView.as_view()),
]
