from django.urls import path
from rest_framework.routers import SimpleRouter

from kandev_workflow.api import sessions, tasks, workspaces

router = SimpleRouter(trailing_slash=False)
router.register("api/workspaces", workspaces.WorkspaceViewSet, "api-workspace")
router.register("api/tasks", tasks.TaskViewSet, "api-task")

urlpatterns = [
    *router.urls,
    path("api/tasks/<id:task_id>/sessions", sessions.TaskSessionsView.as_view()),
    path("api/tasks/<id:task_id>/hand-over", sessions.HandOverView.as_view()),
    path("api/sessions/<id:session_id>/make-current", sessions.MakeCurrentView.as_view()),
]
