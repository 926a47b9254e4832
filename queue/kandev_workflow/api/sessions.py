from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.generics import GenericAPIView
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.accounts import signed_in
from kandev.core.api import Flag, page_of, validated
from kandev.core.converters import ID_PATTERN
from kandev.core.errors import Forbidden
from kandev_queue.api import Incarnation, claimed_identity
from kandev_queue.payloads import Id, Payload
from kandev_sessions.api import session_json
from kandev_sessions.models import Session
from kandev_sessions.search import find_sessions, prefetches
from kandev_sessions.serializers import SessionSerializer
from kandev_tasks.access import agent_of, task_for
from kandev_workflow.handover import hand_over
from kandev_workflow.sessions import make_current, start_session


class AgentChoice(Payload):
    agent_id = Id()


class NewSession(AgentChoice):
    id = serializers.RegexField(f"^{ID_PATTERN}$", required=False, help_text="For admins only.")
    current = Flag(default=True, help_text="False leaves the task's current session as it is.")


class TaskSessionsView(GenericAPIView[Session]):
    serializer_class = SessionSerializer
    pagination_class = page_of("sessions")

    @extend_schema(responses=SessionSerializer(many=True))
    def get(self, request: Request, task_id: str) -> Response:
        """List the task's sessions: the current one first, then the one that was current before it, and so on."""
        user = signed_in(request)
        found = find_sessions(user).filter(task=task_for(request, task_id)).order_by("-recency")
        sessions = self.paginate_queryset(found.prefetch_related(*prefetches(user)))
        return self.get_paginated_response(SessionSerializer(sessions, many=True, context={"user": user}).data)

    @extend_schema(request=NewSession, responses={201: SessionSerializer})
    def post(self, request: Request, task_id: str) -> Response:
        """Start a session with an agent. By default it becomes the task's current one."""
        task, fields = task_for(request, task_id), validated(NewSession, request.data)
        # The 409 for a taken id would tell anybody else which sessions exist.
        if "id" in fields and not signed_in(request).is_superuser:
            raise Forbidden
        session = start_session(task.pk, agent_of(fields["agent_id"]), fields.get("id", ""), current=fields["current"])
        return _show(request, session, 201)


class HandOverView(APIView):
    @extend_schema(request=AgentChoice, responses=SessionSerializer)
    def post(self, request: Request, task_id: str) -> Response:
        """Continue the task, and its queue, with another agent."""
        task, fields = task_for(request, task_id), validated(AgentChoice, request.data)
        return _show(request, hand_over(task.pk, agent_of(fields["agent_id"])))


class MakeCurrentView(APIView):
    @extend_schema(request=Incarnation, responses=SessionSerializer)
    def post(self, request: Request, session_id: str) -> Response:
        """Make this the session whose queue the task runs."""
        return _show(request, make_current(claimed_identity(request, session_id, request.data)))


def _show(request: Request, session: Session, status: int = 200) -> Response:
    return Response(session_json(session, signed_in(request)), status)
