"""The two session routes whose methods belong to different apps."""

from django.urls import path
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from kandev.core.accounts import signed_in
from kandev_queue.api import claimed_identity
from kandev_recordings.access import own_recording
from kandev_recordings.api import Sessions
from kandev_recordings.storage.erasure import delete_recording
from kandev_sessions import api
from kandev_sessions.access import session_for
from kandev_workflow.removal import delete_session


class SessionDetail(api.SessionDetail):
    @extend_schema(
        parameters=[OpenApiParameter("session_incarnation_id", description="Required for an agent session.")],
        responses={204: None},
    )
    def delete(self, request: Request, session_id: str) -> Response:
        """Delete an agent's session, or a recording that you made, with all that it holds."""
        user = signed_in(request)
        if session_for(user, session_id).is_recording:
            delete_recording(own_recording(user, session_id))
        else:
            delete_session(claimed_identity(request, session_id, request.query_params))
        return Response(status=204)


urlpatterns = [
    path("api/sessions", Sessions.as_view()),
    path("api/sessions/<id:session_id>", SessionDetail.as_view()),
]
