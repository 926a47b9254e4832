from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.accounts import signed_in
from kandev.core.api import Choice, Flag, Text, Time, validated
from kandev.core.text import MAX_LONG_TEXT
from kandev_queue.payloads import Id
from kandev_schedules.access import schedule_for
from kandev_schedules.models import MAX_CRON, Schedule
from kandev_schedules.schedules import delete_schedule, save_schedule
from kandev_tasks.access import workspace_for
from kandev_tasks.models import Workspace


class ScheduleSerializer(serializers.Serializer[Schedule]):
    id = Text(read_only=True)
    name = Text(max_length=100)
    cron = Text(max_length=MAX_CRON, help_text="Five fields, or a word such as @daily.")
    timezone = Text(max_length=64, required=False, help_text="An IANA name; UTC by default.")
    title = Text(max_length=200, help_text="Of each task.")
    description = Text(max_length=MAX_LONG_TEXT, allow_blank=True, trim_whitespace=False, required=False)
    step_id = Id(required=False, allow_null=True, help_text="The first step by default. Null once it is deleted.")
    is_active = Flag(required=False)
    next_run_at = Time(read_only=True, allow_null=True)
    last_run_at = Time(read_only=True, allow_null=True)
    last_outcome = Choice(
        Schedule.Outcome.values,
        read_only=True,
        allow_blank=True,
        help_text="A run is skipped while its last task is `still_working`, with `no_step`, and with `no_author` once "
        "whoever saved it has left. `restored` means that restoring a backup turned it off.",
    )
    last_task_id = Text(read_only=True, allow_null=True)


class ScheduleList(serializers.Serializer[Workspace]):
    schedules = ScheduleSerializer(many=True)


class SchedulesView(APIView):
    @extend_schema(operation_id="workspaces_schedules_list", responses=ScheduleList)
    def get(self, request: Request, workspace_id: str) -> Response:
        """List the workspace's schedules. It may have 1,000."""
        return Response(ScheduleList(workspace_for(request, workspace_id)).data)

    @extend_schema(request=ScheduleSerializer, responses={201: ScheduleSerializer})
    def post(self, request: Request, workspace_id: str) -> Response:
        """Add a schedule, which creates its tasks in your name."""
        workspace, fields = workspace_for(request, workspace_id), validated(ScheduleSerializer, request.data)
        return Response(ScheduleSerializer(save_schedule(signed_in(request), workspace.pk, **fields)).data, 201)


class ScheduleView(APIView):
    serializer_class = ScheduleSerializer

    def get(self, request: Request, workspace_id: str, schedule_id: str) -> Response:
        """Get a schedule, with its next and its last run."""
        return Response(ScheduleSerializer(schedule_for(request, workspace_id, schedule_id)).data)

    def patch(self, request: Request, workspace_id: str, schedule_id: str) -> Response:
        """Change a schedule, and take it over. Runs that it missed while it was off are not made up."""
        workspace = workspace_for(request, workspace_id)
        fields = validated(ScheduleSerializer, request.data, partial=True)
        return Response(ScheduleSerializer(save_schedule(signed_in(request), workspace.pk, schedule_id, **fields)).data)

    def delete(self, request: Request, workspace_id: str, schedule_id: str) -> Response:
        """Delete a schedule. Its tasks stay."""
        delete_schedule(schedule_for(request, workspace_id, schedule_id))
        return Response(status=204)
