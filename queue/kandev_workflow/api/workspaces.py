import math
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import QuerySet
from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers

from kandev.core.accounts import User, signed_in
from kandev.core.api import Choice, Flag, IsAdminOrReading, Items, Text, Whole, page_of
from kandev.core.resources import Resource
from kandev_network.api import Hosts
from kandev_queue.budgets import MOST_DAILY_TOKENS, MOST_DAILY_TURNS
from kandev_tasks.copy_files import MAX_PATHS, validate_copy_files
from kandev_tasks.models import LARGEST_LIMIT, LEAST_MEMORY_MB, LEAST_PROCESSES, Workspace
from kandev_workflow.api.confirmation import Confirmation, confirm_in
from kandev_workflow.api.shares import Shares
from kandev_workflow.api.steps import StepSerializer
from kandev_workflow.clones import clone_repository
from kandev_workflow.removal import delete_workspace
from kandev_workflow.workspaces import create_workspace, update_workspace
from kandev_worktrees.api.repositories import Repositories


class Usernames(Items):
    child = Text(max_length=150)

    def to_representation(self, data: Any) -> list[str]:
        return sorted(user.username for user in data.all())

    def to_internal_value(self, data: Any) -> list[User]:
        names = set(super().to_internal_value(data))
        users = list(get_user_model().objects.filter(username__in=names))
        if len(users) != len(names):
            raise serializers.ValidationError(_("One of these accounts does not exist."))
        return users


def finite(number: float) -> None:
    """Refuse NaN, which DRF parses from the text "nan" and which passes every comparison."""
    if not math.isfinite(number):
        raise serializers.ValidationError(serializers.FloatField.default_error_messages["invalid"])


class WorkspaceSerializer(serializers.Serializer[Workspace]):
    id = Text(read_only=True)
    name = Text(max_length=100)
    path = Text(max_length=4096)
    members = Usernames(max_length=1000, required=False, help_text="Their usernames.")
    repositories = Repositories()
    use_worktrees = Flag(required=False)
    use_checkpoints = Flag(required=False)
    copy_files = Items(
        child=Text(),
        max_length=MAX_PATHS,
        required=False,
        validators=[validate_copy_files],
        help_text="Paths or globs of ignored files that each new worktree gets.",
    )
    setup_command = Text(max_length=4000, allow_blank=True, required=False, help_text="Runs in each new worktree.")
    run_command = Text(max_length=4000, allow_blank=True, required=False, help_text="Starts a task's app on `$PORT`.")
    sandbox = Flag(
        required=False,
        help_text="By default, on wherever a sandbox can start. Elsewhere, true gets `sandbox_unavailable`.",
    )
    shares = Shares()
    network = Choice(Workspace.Network.values, required=False, help_text="What its sandboxes reach.")
    allowed_hosts = Hosts("Names, `*.domain` and `host:port`. With no port, that means 80 and 443.")
    setup_hosts = Hosts("Those that a set-up command used in its first run. They can only be removed.")
    max_memory_mb = Whole(
        min_value=LEAST_MEMORY_MB,
        max_value=LARGEST_LIMIT,
        allow_null=True,
        required=False,
        help_text="For each sandboxed task. Null is half of the machine's.",
    )
    max_processes = Whole(
        min_value=LEAST_PROCESSES,
        max_value=LARGEST_LIMIT,
        required=False,
        help_text="With threads, for each sandboxed task.",
    )
    max_turn_minutes = serializers.FloatField(
        min_value=0.01, allow_null=True, required=False, validators=[finite], help_text="A longer turn is ended."
    )
    daily_budget = serializers.FloatField(
        min_value=0,
        allow_null=True,
        required=False,
        validators=[finite],
        help_text="The highest cost in 24 hours, in each currency.",
    )
    daily_turns = Whole(
        max_value=MOST_DAILY_TURNS,
        allow_null=True,
        required=False,
        help_text="The most turns in 24 hours, without Shell's.",
    )
    daily_tokens = Whole(
        max_value=MOST_DAILY_TOKENS, allow_null=True, required=False, help_text="The most tokens in 24 hours."
    )
    steps = StepSerializer(many=True, read_only=True)

    def create(self, validated_data: dict[str, Any]) -> Workspace:
        return create_workspace(signed_in(self.context["request"]), **validated_data)

    def update(self, instance: Workspace, validated_data: dict[str, Any]) -> Workspace:
        return update_workspace(instance, **validated_data)


class NewWorkspaceSerializer(WorkspaceSerializer):
    path = Text(max_length=4096, required=False, help_text="For a clone, by default its name in the user's home.")
    clone_url = Text(max_length=1000, write_only=True, required=False, help_text="It is cloned into `path` first.")

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        if not ("path" in fields or "clone_url" in fields):
            raise serializers.ValidationError({"path": self.fields["path"].error_messages["required"]})
        return fields

    def create(self, validated_data: dict[str, Any]) -> Workspace:
        if address := validated_data.pop("clone_url", ""):
            validated_data["path"] = clone_repository(address, validated_data.get("path", ""))
        return super().create(validated_data)


@extend_schema_view(destroy=extend_schema(parameters=[Confirmation]))
class WorkspaceViewSet(Resource):
    """Workspaces. Only admins change them."""

    permission_classes = [IsAdminOrReading]
    serializer_class = WorkspaceSerializer
    pagination_class = page_of("workspaces")
    queryset = Workspace.objects.none()

    def get_serializer_class(self) -> type[WorkspaceSerializer]:
        return NewWorkspaceSerializer if self.action == "create" else WorkspaceSerializer

    def get_queryset(self) -> QuerySet[Workspace]:
        workspaces = Workspace.objects.managed_by(signed_in(self.request))
        # A token may be for one workspace.
        if own := getattr(self.request.auth, "workspace_id", None):
            workspaces = workspaces.filter(pk=own)
        return workspaces.prefetch_related("steps", "members")

    def perform_destroy(self, instance: Workspace) -> None:
        delete_workspace(instance.pk, confirm_in(self.request))
