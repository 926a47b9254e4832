from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.api import Flag, IsAdminOrReading, Text, Whole, validated
from kandev.core.text import MAX_LONG_TEXT
from kandev_queue.payloads import Id, Payload
from kandev_tasks.access import agent_of, managed_workspace
from kandev_tasks.models import Step, Workspace
from kandev_workflow.steps import apply_template, delete_step, save_step


class StepSerializer(serializers.Serializer[Step]):
    id = Text(read_only=True)
    name = Text(max_length=100)
    position = Whole(required=False, help_text="From 0. The other steps make room.")
    agent_id = Id(allow_null=True, required=False)
    prompt = Text(max_length=MAX_LONG_TEXT, allow_blank=True, trim_whitespace=False, required=False)
    on_done_id = Id(allow_null=True, required=False, help_text="The step to move to when the queue has run dry.")
    on_failure_id = Id(allow_null=True, required=False, help_text="The step to move to when a turn fails.")
    is_test = Flag(required=False, help_text="Its result is the task's test result.")
    retests = Flag(required=False, help_text="For a test step: a later turn that changes files leads back to it.")
    reviews = Flag(
        required=False,
        help_text="Its agent reviews the diff. An approval leads to `on_done`, a request for changes to `on_failure`.",
    )
    requires_changes = Flag(required=False, help_text="The task moves on only once its files have changed here.")
    max_running = Whole(min_value=1, allow_null=True, required=False, help_text="How many of its tasks run at once.")
    merges_on_entry = Flag(required=False, help_text="Merge a task that enters, if its tests passed.")
    opens_pull_request = Flag(required=False, help_text="Push a task that enters, if its tests passed, and open one.")
    is_done = Flag(required=False, help_text="A task here with nothing to merge counts as finished.")


class StepList(serializers.Serializer[Workspace]):
    steps = StepSerializer(many=True)


class Template(Payload):
    agent_id = Id()
    test_command = Text(max_length=MAX_LONG_TEXT)
    merge = Flag(default=False, help_text="Send a task that passes to Done, which merges it.")
    pull_request = Flag(default=False, help_text="Have Review open a pull request, and the forge follow it up.")
    reviewer_id = Id(allow_null=True, default=None, help_text="An agent that reviews each task once it has passed.")


class StepsView(APIView):
    permission_classes = [IsAdminOrReading]

    @extend_schema(operation_id="workspaces_steps_list", responses=StepList)
    def get(self, request: Request, workspace_id: str) -> Response:
        """List the board's steps, in order."""
        return Response(StepList(managed_workspace(request, workspace_id)).data)

    @extend_schema(request=StepSerializer, responses={201: StepSerializer})
    def post(self, request: Request, workspace_id: str) -> Response:
        """Add a step. Admins only."""
        step = save_step(managed_workspace(request, workspace_id).pk, **validated(StepSerializer, request.data))
        return Response(StepSerializer(step).data, 201)


class StepView(APIView):
    permission_classes = [IsAdminOrReading]
    serializer_class = StepSerializer

    def get(self, request: Request, workspace_id: str, step_id: str) -> Response:
        """Get a step."""
        step = get_object_or_404(managed_workspace(request, workspace_id).steps.all(), pk=step_id)
        return Response(StepSerializer(step).data)

    def patch(self, request: Request, workspace_id: str, step_id: str) -> Response:
        """Change a step. Admins only."""
        fields = validated(StepSerializer, request.data, partial=True)
        return Response(StepSerializer(save_step(workspace_id, step_id, **fields)).data)

    def delete(self, request: Request, workspace_id: str, step_id: str) -> Response:
        """Delete a step. Admins only."""
        delete_step(workspace_id, step_id)
        return Response(status=204)


class TemplateView(APIView):
    permission_classes = [IsAdminOrReading]

    @extend_schema(request=Template, responses=StepList)
    def post(self, request: Request, workspace_id: str) -> Response:
        """Set the steps up as "implement, test, review"."""
        workspace, fields = managed_workspace(request, workspace_id), validated(Template, request.data)
        reviewer = agent_of(reviewer_id) if (reviewer_id := fields.pop("reviewer_id")) else None
        apply_template(workspace.pk, agent_of(fields.pop("agent_id")), reviewer=reviewer, **fields)
        return Response(StepList(workspace).data)
