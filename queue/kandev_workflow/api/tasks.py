from functools import partial
from typing import Any

from django.db.models import Prefetch, QuerySet
from django.shortcuts import get_object_or_404
from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema, extend_schema_field, extend_schema_view
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from kandev.core.accounts import User, signed_in
from kandev.core.api import Flag, Items, Text, Time, Whole, page_of, validated
from kandev.core.errors import Invalid
from kandev.core.idempotency import create_once
from kandev.core.resources import Resource
from kandev.core.text import MAX_LONG_TEXT
from kandev_queue.models import PendingMove
from kandev_queue.payloads import AttachmentId, Content, Id, Payload
from kandev_queue.prompts import MAX_ATTACHMENTS, Sender
from kandev_queue.status import with_prompt_counts
from kandev_sessions.models import Session
from kandev_tasks.access import agent_of, workspace_for
from kandev_tasks.attempt_landings import FEWEST_ATTEMPTS, MOST_ATTEMPTS
from kandev_tasks.models import Task, Workspace
from kandev_workflow.api.attempts import AttemptChoice, ShownAttempts, choice_of
from kandev_workflow.api.confirmation import Confirmation, confirm_in
from kandev_workflow.attempts.kept_attempt import keep_attempt
from kandev_workflow.attempts.new_attempts import begin_attempts, require_worktree_per_task
from kandev_workflow.dependencies import MOST_WAITS
from kandev_workflow.models import State
from kandev_workflow.moves import request_move, withdraw_move
from kandev_workflow.removal import archive_task, delete_task, unarchive_task
from kandev_workflow.slots import place_task
from kandev_workflow.sources import read_source
from kandev_workflow.status import Status, status_of, statuses_of
from kandev_workflow.task_start import CHOICES, Extras, begin_task, default_agent, named_choice, starts_by_itself
from kandev_workflow.tasks import update_task
from kandev_worktrees.folders import require_branch


class PendingMoveSerializer(serializers.Serializer[PendingMove]):
    step_id = Text(source="to_step_id")
    prompt = Text()
    requested_by = Text(source="queued_by")
    requested_at = Time(source="created_at")


class StepChangeSerializer(serializers.Serializer[Any]):
    from_step = Text()
    to_step = Text()
    moved_by = Text()
    moved_at = Time()
    failure = Text()


class AwaitedTasks(Items):
    child = Id()

    def get_attribute(self, instance: Task) -> list[str]:
        return [wait.other_id for wait in instance.waits.all() if wait.other_id]


class TaskStatusSerializer(serializers.Serializer[Status]):
    state = serializers.ChoiceField(State.values)
    reason = Text(allow_blank=True, help_text="In the caller's language.")
    until = Time(allow_null=True, help_text="When a waiting task goes on, if that is known.")


class TaskList(serializers.ListSerializer[Any]):
    def to_representation(self, data: Any) -> list[Any]:
        self.statuses = statuses_of([task.pk for task in data])
        return super().to_representation(data)


class TaskSerializer(serializers.Serializer[Task]):
    id = Text(read_only=True)
    workspace_id = Id()
    title = Text(max_length=200)
    description = Text(max_length=MAX_LONG_TEXT, allow_blank=True, required=False)
    waits_for = AwaitedTasks(max_length=MOST_WAITS, required=False, help_text="Tasks of the same workspace.")
    base_branch = Text(max_length=200, allow_blank=True, required=False, help_text="By default, the folder's own.")
    source = Text(read_only=True, help_text="Its issue or pull request, or blank.")  # type: ignore[assignment]
    is_waiting = Flag(read_only=True)
    attempt_group_id = Text(read_only=True, allow_null=True, help_text="The same for all attempts at one task.")
    step_id = Text(read_only=True)
    queued_prompt_count = serializers.IntegerField(read_only=True, default=0)
    current_session_id = serializers.SerializerMethodField()
    pending_move = serializers.SerializerMethodField()
    status = serializers.SerializerMethodField()
    attention = Text(read_only=True, help_text="Why it stays in its step, such as `plan` or `no_changes`.")
    created_at = Time(read_only=True)
    archived_at = Time(read_only=True, allow_null=True)

    class Meta:
        list_serializer_class = TaskList

    @extend_schema_field(TaskStatusSerializer)
    def get_status(self, task: Task) -> Any:
        return TaskStatusSerializer(getattr(self.parent, "statuses", {}).get(task.pk) or status_of(task)).data

    def get_current_session_id(self, task: Task) -> str | None:
        return next((session.pk for session in task.sessions.all() if session.is_current), None)

    @extend_schema_field(PendingMoveSerializer(allow_null=True))
    def get_pending_move(self, task: Task) -> Any:
        moves = (session.pending_move for session in task.sessions.all() if hasattr(session, "pending_move"))
        return next((PendingMoveSerializer(move).data for move in moves), None)


class NewTaskSerializer(TaskSerializer):
    title = Text(max_length=200, required=False, help_text="Needed unless there is a `from_url`.")
    from_url = Text(
        max_length=1000,
        write_only=True,
        required=False,
        help_text="An issue of the workspace's forge, or a pull request to continue. 409 `source_taken` names the "
        "`task_id` that is open for it already.",
    )
    agent_id = Id(write_only=True, required=False, help_text="It starts the task, and stays its agent in each step.")
    attempts = Items(
        child=AttemptChoice(),
        min_length=FEWEST_ATTEMPTS,
        max_length=MOST_ATTEMPTS,
        write_only=True,
        required=False,
        help_text="In place of `agent_id`, `model` and `effort`. Each gets a task, and the answer is the first.",
    )
    step_id = Id(required=False, help_text="By default the first. For `attempts`, the first that starts an agent.")
    prompt = Content(write_only=True, required=False, help_text="With no agent_id, for the agent that was used last.")
    model = Id(write_only=True, required=False, allow_blank=True)
    effort = Id(write_only=True, required=False, allow_blank=True)
    plan_mode = Flag(write_only=True, required=False)
    attachments = Items(child=AttachmentId(), max_length=MAX_ATTACHMENTS, write_only=True, required=False)
    request_id = Id(write_only=True, required=False, help_text="A repeat with this id gets the same task.")

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        if not ("title" in fields or "from_url" in fields):
            raise serializers.ValidationError({"title": self.fields["title"].error_messages["required"]})
        if "attempts" in fields and any(fields.get(name) for name in ("agent_id", "model", "effort")):
            raise serializers.ValidationError({"attempts": _("Give each attempt its own agent, model and effort.")})
        return fields


class TaskQuery(Payload):
    workspace_id = Id(required=False)
    archived = serializers.BooleanField(default=False)


class MoveRequest(Payload):
    step_id = Id()
    prompt = Content(default="")


class Place(Payload):
    position = Whole(help_text="From 0, among the tasks of its step.")


class WithdrawalQuery(Payload):
    step_id = Id(default="", help_text="Refuse unless a move to this step is still pending.")


class MoveResult(Payload):
    step_id = Text(help_text="The step that was asked for.")
    deferred = serializers.BooleanField()


def _make_task(user: User, workspace: Workspace, agent_id: str = "", prompt: str = "", **fields: Any) -> str:
    files = [file["attachment_id"] for file in fields.pop("attachments", ())]
    extras = Extras(tuple(files), **{name: fields.pop(name) for name in CHOICES if name in fields})
    step, title = fields.get("step") or workspace.steps.first(), fields.pop("title")
    if attempts := fields.pop("attempts", ()):
        choices, starts = [choice_of(each) for each in attempts], bool(prompt.strip() or files)
        return begin_attempts(user, workspace, title, prompt, choices, starts=starts, extras=extras, **fields).pk
    agent = None
    if agent_id:
        agent = agent_of(agent_id)
        fields["chosen"] = named_choice(workspace, step, agent, extras)
    elif (prompt.strip() or files) and not starts_by_itself(step):
        agent = default_agent(workspace)
    return begin_task(user, workspace, title, prompt, agent, extras=extras, **fields).pk


@extend_schema_view(list=extend_schema(parameters=[TaskQuery]), destroy=extend_schema(parameters=[Confirmation]))
class TaskViewSet(Resource):
    """The tasks of your workspaces.

    With a `prompt`, creating one makes the task, its session and its first prompt together, or none of them. Deleting
    one asks for `confirm` as archiving does.
    """

    serializer_class = TaskSerializer
    pagination_class = page_of("tasks")
    queryset = Task.objects.none()

    def get_serializer_class(self) -> type[TaskSerializer]:
        return NewTaskSerializer if self.action == "create" else TaskSerializer

    def get_queryset(self) -> QuerySet[Task]:
        tasks = Task.objects.visible_to(signed_in(self.request))
        if self.action == "list":
            query = validated(TaskQuery, self.request.query_params.dict())
            tasks = tasks.filter(archived_at__isnull=not query.pop("archived"), **query)
        sessions = Prefetch("sessions", Session.objects.select_related("pending_move"))
        return with_prompt_counts(tasks).prefetch_related(sessions, "waits").order_by("-created_at", "pk")

    def perform_create(self, serializer: Any) -> None:
        user, fields = signed_in(self.request), serializer.validated_data
        workspace = workspace_for(self.request, fields.pop("workspace_id"))
        if fields.get("base_branch"):
            require_branch(workspace.path, fields["base_branch"])
        if address := fields.pop("from_url", ""):
            fields["source"] = read_source(workspace, address)
            fields.setdefault("title", fields["source"].title)
        if step_id := fields.pop("step_id", ""):
            fields["step"] = workspace.steps.filter(pk=step_id).first()
            if fields["step"] is None:
                raise Invalid(_("The task's workspace has no such step."))
        if "attempts" in fields:
            require_worktree_per_task(workspace)
        request_id = fields.pop("request_id", None)
        make = partial(_make_task, user, workspace, **fields)
        task_id = create_once(f"task {user.pk} {workspace.pk} {request_id}", make)[0] if request_id else make()
        serializer.instance = get_object_or_404(self.get_queryset(), pk=task_id)

    def perform_update(self, serializer: Any) -> None:
        task, fields = serializer.instance, serializer.validated_data
        if fields.pop("workspace_id", task.workspace_id) != task.workspace_id:
            raise Invalid(_("A task cannot change its workspace."))
        if fields.get("base_branch"):
            require_branch(task.workspace.path, fields["base_branch"])
        update_task(task, **fields)
        serializer.instance = self.get_object()

    def perform_destroy(self, instance: Task) -> None:
        delete_task(instance.pk, confirm_in(self.request))

    @extend_schema(request=MoveRequest, responses=MoveResult)
    @action(detail=True, methods=["post"])
    def move(self, request: Request, pk: str) -> Response:
        """Move the task to a step. `deferred` says that a turn or the merge line comes first."""
        task, fields = self.get_object(), validated(MoveRequest, request.data)
        deferred = request_move(task.pk, fields["step_id"], Sender.person(signed_in(request)), fields["prompt"])
        return Response({"step_id": fields["step_id"], "deferred": deferred})

    @extend_schema(request=None, parameters=[WithdrawalQuery], responses={204: None})
    @move.mapping.delete
    def withdraw(self, request: Request, pk: str) -> Response:
        """Withdraw the pending move."""
        withdraw_move(self.get_object().pk, **validated(WithdrawalQuery, request.query_params.dict()))
        return Response(status=204)

    @extend_schema(request=Place, responses={204: None})
    @action(detail=True, methods=["post"])
    def place(self, request: Request, pk: str) -> Response:
        """Set the task's place in the line for a step that runs only so many at once."""
        place_task(self.get_object(), **validated(Place, request.data))
        return Response(status=204)

    @extend_schema(request=None, parameters=[Confirmation])
    @action(detail=True, methods=["post"])
    def archive(self, request: Request, pk: str) -> Response:
        """Take the task off the board, and keep its conversations.

        If work exists only in its worktree, the answer is 409 `unmerged_work`, with a `confirm` value to repeat the
        request with. Its `work` has `files`, `commits` and `undone`, for which the worktree is kept, and `ignored`
        files, which are otherwise deleted.
        """
        archive_task(self.get_object().pk, confirm_in(request))
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def unarchive(self, request: Request, pk: str) -> Response:
        """Put the task back on the board."""
        unarchive_task(self.get_object().pk)
        return self.retrieve(request)

    @extend_schema(request=ShownAttempts)
    @action(detail=True, methods=["post"])
    def keep(self, request: Request, pk: str) -> Response:
        """Choose this attempt. The others are stopped, and archived with their work.

        The answer is 409 `other_attempt` once another has been merged or pushed. An archived one is refused.
        """
        keep_attempt(self.get_object().pk, **validated(ShownAttempts, request.data))
        return self.retrieve(request)

    @extend_schema(responses=StepChangeSerializer(many=True))
    @action(detail=True, pagination_class=page_of("history"))
    def history(self, request: Request, pk: str) -> Response:
        """List the task's moves between steps."""
        changes = self.paginate_queryset(self.get_object().step_changes.all())
        return self.get_paginated_response(StepChangeSerializer(changes, many=True).data)
