from django.urls import path
from rest_framework.routers import SimpleRouter

from kandev_workflow.api import comments, merges, sessions, tasks, workspaces
from kandev_workflow.api import steps as steps_api

router = SimpleRouter(trailing_slash=False)
router.register("api/workspaces", workspaces.WorkspaceViewSet, "api-workspace")
router.register("api/tasks", tasks.TaskViewSet, "api-task")

urlpatterns = [
    *router.urls,
    path("api/tasks/<id:task_id>/sessions", sessions.TaskSessionsView.as_view()),
    path("api/tasks/<id:task_id>/hand-over", sessions.HandOverView.as_view()),
    path("api/tasks/<id:task_id>/approve", merges.ApprovalView.as_view()),
    path("api/tasks/<id:task_id>/merge", merges.MergeView.as_view()),
    path("api/tasks/<id:task_id>/run-tests", merges.RunTestsView.as_view()),
    path("api/tasks/<id:task_id>/comments", comments.CommentsView.as_view()),
    path("api/tasks/<id:task_id>/review", comments.SendDraftsView.as_view()),
    path("api/tasks/<id:task_id>/review/<id:comment_id>", comments.DraftView.as_view()),
    path("api/workspaces/<id:workspace_id>/steps", steps_api.StepsView.as_view()),
    path("api/workspaces/<id:workspace_id>/steps/<id:step_id>", steps_api.StepView.as_view()),
    path("api/workspaces/<id:workspace_id>/apply-template", steps_api.TemplateView.as_view()),
    path("api/sessions/<id:session_id>/make-current", sessions.MakeCurrentView.as_view()),
]
