from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from kandev.core.accounts import signed_in
from kandev.core.api import Choice, Flag, IsAdminOrReading, Items, Text, Time, page_of, validated
from kandev.core.database import release_connection
from kandev.core.encrypted import is_readable
from kandev.core.resources import Resource
from kandev_network.api import Hosts
from kandev_queue.actions import authorize
from kandev_queue.api import Incarnation, claimed_identity
from kandev_queue.payloads import Payload
from kandev_runner.agent_shares import add_share
from kandev_runner.assignments import launch_of
from kandev_runner.offers import offer_of
from kandev_runner.permissions import answer_permission
from kandev_runner.profiles import delete_profile, save_profile
from kandev_sessions.api import PrivateView
from kandev_sessions.messages import changes, fitting
from kandev_sessions.models import Message, Session
from kandev_tasks.access import workspace_for
from kandev_tasks.models import AgentProfile, Task
from kandev_workflow.api.shares import Shares

MESSAGES_PER_PAGE = 200


class Argument(Text):
    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=100_000, allow_blank=True, trim_whitespace=False, **options)


class AgentSerializer(serializers.Serializer[AgentProfile]):
    id = Text(read_only=True)
    name = Text(max_length=100)
    command = Items(child=Argument(), max_length=200)
    env = serializers.DictField(
        child=Argument(), write_only=True, required=False, help_text="Its variables. Only their names are given back."
    )
    env_names = serializers.SerializerMethodField()
    mode = Text(
        max_length=100,
        allow_blank=True,
        required=False,
        help_text="The mode that it starts in. With none, it asks before it writes.",
    )
    model = Text(max_length=200, allow_blank=True, required=False, help_text="For a prompt that names none.")
    approve_all = Flag(required=False, help_text="Approve every permission request, and decline questions.")
    shares = Shares()
    allowed_hosts = Hosts("What a sandboxed task with this agent reaches, besides its provider.")
    on_limit = Choice(
        AgentProfile.OnLimit.values, required=False, help_text="What to do at a usage limit. By default, `wait`."
    )
    fallback_agent_id = Text(max_length=200, allow_null=True, required=False, help_text="For `hand_over`.")
    is_shell = Flag(read_only=True)

    def get_env_names(self, profile: AgentProfile) -> list[str]:
        return sorted(profile.env) if is_readable(profile, "env") else []

    def to_representation(self, instance: AgentProfile) -> dict[str, Any]:
        # A command may carry a key as an argument.
        hidden: dict[str, Any] = {} if signed_in(self.context["request"]).is_superuser else {"command": []}
        return super().to_representation(instance) | hidden

    def create(self, validated_data: dict[str, Any]) -> AgentProfile:
        return save_profile(AgentProfile(), **validated_data)

    def update(self, instance: AgentProfile, validated_data: dict[str, Any]) -> AgentProfile:
        return save_profile(instance, **validated_data)


class MissingInside(Payload):
    kind = Choice(["path", "variable", "tokens"], help_text="With `tokens`, the file is there without them.")
    name = Text()
    named_in = Text(help_text="The file of settings that names it, if one does.")


class SandboxTest(Payload):
    ok = Flag()
    error = Text(allow_null=True)
    missing = MissingInside(many=True)


class NewShare(Payload):
    path = Text(max_length=4096, required=False)
    variable = Text(max_length=200, required=False, help_text="One of the server's, to copy to the profile.")


class AgentTest(Payload):
    ok = Flag()
    error = Text(allow_null=True)
    models = Items(child=Text())
    modes = Items(child=Text())
    warning = Text(required=False)
    sandbox = SandboxTest(required=False)


class AgentViewSet(Resource):
    """Agents' profiles. Only admins change them or see their commands. Shell's id is `shell`."""

    permission_classes = [IsAdminOrReading]
    serializer_class = AgentSerializer
    pagination_class = page_of("agents")
    queryset = AgentProfile.objects.all()

    def perform_destroy(self, instance: AgentProfile) -> None:
        delete_profile(instance)

    @extend_schema(request=None, responses=AgentTest)
    @action(detail=True, methods=["post"])
    def test(self, request: Request, pk: str) -> Response:
        """Start the agent and end it again. No prompt is sent."""
        from kandev_runner.probe import trial_sandbox, try_agent  # imports the ACP library

        profile = self.get_object()
        launch, sandbox = launch_of(profile), trial_sandbox(profile)
        release_connection()
        return Response(try_agent(launch, sandbox, pk))

    @extend_schema(request=NewShare)
    @action(detail=True, methods=["post"])
    def share(self, request: Request, pk: str) -> Response:
        """Give the agent one thing that it lacks in the sandbox, read-only."""
        return Response(self.get_serializer(add_share(pk, **validated(NewShare, request.data))).data)


class MessageSerializer(serializers.Serializer[Message]):
    id = serializers.IntegerField()
    kind = Text()
    text = Text()
    status = Text()
    sender = Text()
    details = serializers.DictField(source="data")
    turn_generation = serializers.IntegerField(allow_null=True)
    revision = serializers.IntegerField()
    created_at = Time()


class MessageQuery(Payload):
    after = serializers.IntegerField(min_value=0, max_value=2**63 - 1, default=0)
    turn_generation = serializers.IntegerField(min_value=0, max_value=2**31 - 1, required=False)


class MessagePage(Payload):
    messages = MessageSerializer(many=True)
    cursor = serializers.IntegerField()
    more = Flag()


class MessagesView(PrivateView):
    @extend_schema(parameters=[MessageQuery], responses=MessagePage)
    def get(self, request: Request, session_id: str) -> Response:
        """List the messages that changed after a cursor, which starts at 0. One that changes again comes again.

        A page ends at 200 messages or a million characters. The manual's page on REST lists each kind's `details`.
        """
        authorize(signed_in(request), session_id)
        query = validated(MessageQuery, request.query_params)
        after = query.pop("after")
        messages, more = fitting(changes(Session(pk=session_id), after, **query), MESSAGES_PER_PAGE)
        cursor = messages[-1].revision if messages else after
        page = MessagePage({"messages": messages, "cursor": cursor, "more": more})
        return Response(page.data)


class Answer(Incarnation):
    option_id = Text(max_length=1000, trim_whitespace=False)
    values = serializers.DictField(
        required=False, help_text="With a question's `accept`: the answers, by each field's name."
    )


class PermissionView(PrivateView):
    @extend_schema(request=Answer, responses=MessageSerializer)
    def post(self, request: Request, session_id: str, message_id: int) -> Response:
        """Answer a permission request or a question. A second answer gets 409 `already_answered`."""
        identity, fields = claimed_identity(request, session_id, request.data), validated(Answer, request.data)
        message = answer_permission(identity, signed_in(request), message_id, fields["option_id"], fields.get("values"))
        return Response(MessageSerializer(message).data)


class Named(Payload):
    id = Text()
    name = Text()


class Efforts(Payload):
    default = Text()
    levels = Named(many=True)


class Offered(Payload):
    models = Named(many=True, source="models_offered")
    default_model = Text(help_text="The one that a prompt gets if it names none.")
    efforts = serializers.DictField(child=Efforts(), help_text="By the id of each model that the agent has used.")
    plan_mode = Flag(source="has_plan_mode")


class AgentCommand(Payload):
    name = Text()
    description = Text()
    hint = Text(help_text="What to type after it.")


class Options(Offered):
    commands = AgentCommand(many=True)


class AgentAtHand(Named):
    is_shell = Flag()
    options = Offered(allow_null=True, help_text="Null until it has run, or passed its test.")


class AgentsAtHand(Payload):
    agents = AgentAtHand(many=True)


class WorkspaceAgentsView(PrivateView):
    @extend_schema(responses=AgentsAtHand)
    def get(self, request: Request, workspace_id: str) -> Response:
        """List the agents that a task here can start with, and what each offers."""
        workspace_for(request, workspace_id)
        agents = []
        for agent in AgentProfile.objects.all():
            offer = offer_of(agent, workspace_id)
            options = offer if offer.is_known else None
            agents.append({"id": agent.pk, "name": agent.name, "is_shell": agent.is_shell, "options": options})
        return Response(AgentsAtHand({"agents": agents}).data)


class OptionsView(PrivateView):
    @extend_schema(responses=Options)
    def get(self, request: Request, session_id: str) -> Response:
        """Read what this session's agent offered when it last ran, in this session or another."""
        task = get_object_or_404(Task, pk=authorize(signed_in(request), session_id).task_id)
        return Response(Options(offer_of(get_object_or_404(AgentProfile, sessions=session_id), task.workspace_id)).data)
