from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.api import Flag, Items, Text, Time, validated
from kandev_queue.payloads import Payload
from kandev_tasks.access import task_for
from kandev_worktrees.api.changes import FileQuery
from kandev_worktrees.checkpoints.records import checkpoints_of
from kandev_worktrees.checkpoints.restore import discard_file, restore_checkpoint
from kandev_worktrees.models import Checkpoint


class CheckpointSerializer(serializers.Serializer[Checkpoint]):
    id = Text()
    kind = Text(help_text="What came after it: turn, restore or discard.")
    session_id = Text(allow_null=True)
    turn_generation = serializers.IntegerField(allow_null=True)
    file_count = serializers.IntegerField()
    added = serializers.IntegerField()
    removed = serializers.IntegerField()
    left_out = Items(child=Text(), help_text="The first 20 files that were too large to save.")
    created_at = Time()


class CheckpointList(Payload):
    checkpoints = CheckpointSerializer(many=True)


class RestoreResult(Payload):
    checkpoint = CheckpointSerializer(help_text="Restore this one to take it back.")
    branch_restored = Flag(help_text="False if commits were pushed or merged, so that only the files changed.")


class DiscardRequest(FileQuery):
    state = Text(max_length=200, default="", help_text="From changes. If it differs, the answer is `changes_moved`.")


class CheckpointsView(APIView):
    @extend_schema(responses=CheckpointList)
    def get(self, request: Request, task_id: str) -> Response:
        """List the task's checkpoints, oldest first."""
        checkpoints = checkpoints_of(task_for(request, task_id)).defer("before", "after", "note")
        return Response(CheckpointList({"checkpoints": checkpoints}).data)


class RestoreView(APIView):
    @extend_schema(request=None, responses=RestoreResult)
    def post(self, request: Request, task_id: str, checkpoint_id: str) -> Response:
        """Put the files and the branch back as they were before that turn.

        The answer is 409 `cannot_restore` during a turn, and if it would overwrite what cannot be saved.
        """
        return Response(RestoreResult(restore_checkpoint(task_for(request, task_id), checkpoint_id)).data)


class DiscardView(APIView):
    @extend_schema(request=DiscardRequest, responses=RestoreResult)
    def post(self, request: Request, task_id: str) -> Response:
        """Make one file what it is in the base."""
        task, fields = task_for(request, task_id), validated(DiscardRequest, request.data)
        return Response(RestoreResult(discard_file(task, fields["path"], fields["state"])).data)
