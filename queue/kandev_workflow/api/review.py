from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.accounts import signed_in
from kandev.core.api import Flag, Text, Whole, validated
from kandev.core.text import MAX_LONG_TEXT
from kandev_queue.payloads import Id, Payload
from kandev_queue.prompts import Sender
from kandev_workflow.access import task_for
from kandev_workflow.reviewing import Comment, add_comment
from kandev_workflow.worktrees.changes import changes_of
from kandev_workflow.worktrees.merging import merge_task


class ChangedFile(serializers.Serializer[Any]):
    path = Text(source="name")
    old_path = Text(source="old_name")
    status = Text(help_text="added, modified, deleted or renamed")
    added = serializers.IntegerField(allow_null=True)
    removed = serializers.IntegerField(allow_null=True)
    size = serializers.IntegerField()
    hidden = Text(allow_null=True, help_text="Why it has no patch: binary or too_large.")


class ChangedFiles(serializers.Serializer[Any]):
    folder = Text(source="git.folder")
    branch = Text(source="worktree.branch", allow_null=True)
    base_branch = Text(source="worktree.base_branch", allow_null=True)
    files = ChangedFile(many=True, help_text="The first 500.")
    total = serializers.IntegerField()
    state = Text(help_text="A digest of the task's files, to pass to merge.")


class FileQuery(Payload):
    path = Text(max_length=4096, trim_whitespace=False)


class FilePatch(Payload):
    patch = Text()


class NewComment(FileQuery):
    line = Whole(min_value=1)
    text = Text(max_length=100_000)
    code = Text(max_length=4096, allow_blank=True, trim_whitespace=False, default="", help_text="The line, to quote.")
    removed = Flag(default=False, help_text="The line was removed, and is numbered as in the old file.")
    client_queue_id = Id(default="")


class MergeRequest(Payload):
    message = Text(max_length=MAX_LONG_TEXT, allow_blank=True, default="", help_text="By default, the task's title.")
    state = Text(max_length=200, default="", help_text="From changes. If it differs, the answer is `changes_moved`.")


class MergeResult(Payload):
    base_branch = Text()
    commit = Text()


class ChangesView(APIView):
    @extend_schema(responses=ChangedFiles)
    def get(self, request: Request, task_id: str) -> Response:
        with changes_of(task_for(request, task_id)) as changes:
            return Response(ChangedFiles(changes).data)


class PatchView(APIView):
    @extend_schema(parameters=[FileQuery], responses=FilePatch)
    def get(self, request: Request, task_id: str) -> Response:
        """One file's unified diff."""
        task, query = task_for(request, task_id), validated(FileQuery, request.query_params.dict())
        with changes_of(task) as changes:
            return Response({"patch": changes.patch(changes.find(query["path"]))})


class CommentsView(APIView):
    @extend_schema(request=NewComment, responses={201: OpenApiTypes.OBJECT})
    def post(self, request: Request, task_id: str) -> Response:
        """Queue a comment on a line as a prompt, and answer with its entry."""
        task, fields = task_for(request, task_id), validated(NewComment, request.data)
        client_queue_id = fields.pop("client_queue_id")
        return Response(add_comment(task, Sender.person(signed_in(request)), Comment(**fields), client_queue_id), 201)


class MergeView(APIView):
    @extend_schema(request=MergeRequest, responses=MergeResult)
    def post(self, request: Request, task_id: str) -> Response:
        """Commit what is uncommitted, and merge into the base branch."""
        task, fields = task_for(request, task_id), validated(MergeRequest, request.data)
        return Response(MergeResult(merge_task(task, signed_in(request), **fields)).data)
