from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.accounts import signed_in
from kandev.core.api import Flag, Items, Text, Time, Whole, validated
from kandev.core.text import MAX_LONG_TEXT
from kandev_queue.payloads import Id, Payload
from kandev_queue.prompts import Sender
from kandev_workflow.access import task_for
from kandev_workflow.checkpoints.records import chosen_changes
from kandev_workflow.readiness import brought_up_to_date, review_of
from kandev_workflow.reviewing import MAX_DRAFTS, Comment, add_comment, delete_draft, drafts_of, save_draft, send_review
from kandev_workflow.shipping.remotes import behind_remote
from kandev_workflow.worktrees.changes import MAX_LINES, merges_of, worktree_of
from kandev_workflow.worktrees.merging import merge_task


class ChangedFile(serializers.Serializer[Any]):
    path = Text(source="name")
    old_path = Text(source="old_name")
    status = Text(help_text="added, modified, deleted or renamed")
    added = serializers.IntegerField(allow_null=True)
    removed = serializers.IntegerField(allow_null=True)
    size = serializers.IntegerField()
    hidden = Text(allow_null=True, help_text="Why it has no patch: binary or too_large.")


class TestResult(Payload):
    passed = Flag()
    state = Text(help_text="That of the files when the test ended.")


class PastMerge(Payload):
    id = Text()
    base_branch = Text()
    commit = Text()
    merged_at = Time()


class ChangedFiles(serializers.Serializer[Any]):
    folder = Text(source="git.folder")
    branch = Text(source="worktree.branch", allow_null=True)
    base_branch = Text(source="worktree.base_branch", allow_null=True)
    files = ChangedFile(many=True, help_text="The first 500.")
    total = serializers.IntegerField(source="file_count")
    state = Text(help_text="A digest of the task's files, to pass to merge.")


class ReviewedFiles(ChangedFiles):
    """The review's fields are left out for a checkpoint or a merge."""

    test = TestResult(allow_null=True, required=False, help_text="From the last step marked `is_test`.")
    behind = serializers.IntegerField(required=False, help_text="How many of the base's commits the task lacks.")
    conflicts = Items(child=Text(), required=False, help_text="The first 20 files in which a merge would conflict.")
    merges = PastMerge(many=True, required=False)


class DiffQuery(Payload):
    checkpoint = Id(default="", help_text="Give what this checkpoint's turn changed.")
    merge = Id(default="", help_text="Give what this merge brought.")


class FileQuery(Payload):
    path = Text(max_length=4096, trim_whitespace=False)


class PatchQuery(DiffQuery, FileQuery):
    context = serializers.IntegerField(min_value=0, max_value=MAX_LINES, default=3)  # type: ignore[assignment]


class FilePatch(Payload):
    patch = Text()


class LineComment(FileQuery):
    line = Whole(min_value=1, max_value=2**31 - 1)
    text = Text(max_length=100_000)
    code = Text(max_length=4096, allow_blank=True, trim_whitespace=False, default="", help_text="The line, to quote.")
    removed = Flag(default=False, help_text="The line was removed, and is numbered as in the old file.")


class NewComment(LineComment):
    client_queue_id = Id(default="")


class Draft(LineComment):
    id = Text(source="key", read_only=True)


class Drafts(Payload):
    comments = Draft(many=True)


class ReviewRequest(Payload):
    comment_ids = Items(child=Id(), max_length=MAX_DRAFTS, required=False, help_text="By default, all of yours.")
    text = Text(max_length=MAX_LONG_TEXT, allow_blank=True, default="", help_text="Goes before the comments.")


class MergeRequest(Payload):
    squash = Flag(default=False, help_text="The base gets one commit, with the message.")
    message = Text(max_length=MAX_LONG_TEXT, allow_blank=True, default="", help_text="By default, the task's title.")
    state = Text(max_length=200, default="", help_text="From changes. If it differs, the answer is `changes_moved`.")


class MergeResult(Payload):
    base_branch = Text()
    commit = Text()
    behind_remote = serializers.IntegerField(required=False, help_text="If the base lacks commits of its remote.")


class ChangesView(APIView):
    @extend_schema(parameters=[DiffQuery], responses=ReviewedFiles)
    def get(self, request: Request, task_id: str) -> Response:
        task, query = task_for(request, task_id), validated(DiffQuery, request.query_params.dict())
        review = review_of(task)
        with chosen_changes(task, **query) as changes:
            answer = dict(ChangedFiles(changes).data)
            if changes.snapshot:
                review = brought_up_to_date(review, changes)
                test = (
                    None if review.test_passed is None else {"passed": review.test_passed, "state": review.test_state}
                )
                answer |= {"test": test, "behind": review.behind, "conflicts": review.conflicts}
                answer["merges"] = PastMerge(merges_of(task), many=True).data
        return Response(answer)


class PatchView(APIView):
    @extend_schema(parameters=[PatchQuery], responses=FilePatch)
    def get(self, request: Request, task_id: str) -> Response:
        """One file's unified diff."""
        task, query = task_for(request, task_id), validated(PatchQuery, request.query_params.dict())
        with chosen_changes(task, query["checkpoint"], query["merge"]) as changes:
            return Response({"patch": changes.patch(changes.find(query["path"]), query["context"])})


class ReviewView(APIView):
    @extend_schema(responses=Drafts)
    def get(self, request: Request, task_id: str) -> Response:
        """Your comments that have yet to be sent."""
        return Response(Drafts({"comments": drafts_of(task_for(request, task_id), signed_in(request))}).data)

    @extend_schema(request=ReviewRequest, responses={201: OpenApiTypes.OBJECT})
    def post(self, request: Request, task_id: str) -> Response:
        """Queue your comments as one prompt, and answer with its entry."""
        task, fields = task_for(request, task_id), validated(ReviewRequest, request.data)
        return Response(send_review(task, signed_in(request), fields.get("comment_ids"), fields["text"]), 201)


def _version(request: Request) -> str | None:
    """The page sends that of the text which it showed."""
    return request.query_params.get("version")


class DraftView(APIView):
    @extend_schema(request=LineComment, responses=Draft)
    def put(self, request: Request, task_id: str, comment_id: str) -> Response:
        """Add a comment to your review, under an id of your choice, or replace it."""
        task, comment = task_for(request, task_id), Comment(**validated(LineComment, request.data))
        return Response(Draft(save_draft(task, signed_in(request), comment_id, comment, _version(request))).data)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, task_id: str, comment_id: str) -> Response:
        delete_draft(task_for(request, task_id), signed_in(request), comment_id, _version(request))
        return Response(status=204)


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
        worktree, merged = worktree_of(task), merge_task(task, signed_in(request), **fields)
        behind = behind_remote(worktree)
        return Response(MergeResult(vars(merged) | ({"behind_remote": behind} if behind else {})).data)
