from django.urls import path
from rest_framework.routers import SimpleRouter

from kandev_runner import api

router = SimpleRouter(trailing_slash=False)
router.register("api/agents", api.AgentViewSet, "api-agent")

urlpatterns = [
    *router.urls,
    path("api/workspaces/<id:workspace_id>/agents", api.WorkspaceAgentsView.as_view()),
    path("api/sessions/<id:session_id>/messages", api.MessagesView.as_view()),
    path("api/sessions/<id:session_id>/options", api.OptionsView.as_view()),
    path("api/sessions/<id:session_id>/permissions/<int:message_id>", api.PermissionView.as_view()),
]
