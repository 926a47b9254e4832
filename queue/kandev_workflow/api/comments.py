from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.accounts import signed_in
from kandev.core.api import Flag, Items, Text, Whole, validated
from kandev.core.text import MAX_LONG_TEXT
from kandev_queue.payloads import Id, Payload
from kandev_queue.prompts import Sender
from kandev_tasks.access import task_for
from kandev_workflow.line_comments import (
    MAX_DRAFTS,
    Comment,
    add_comment,
    delete_draft,
    drafts_of,
    save_draft,
    send_drafts,
)
from kandev_worktrees.api.changes import FileQuery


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
    comment_ids = Items(
        child=Id(),
        max_length=MAX_DRAFTS,
        required=False,
        help_text="By default all of yours. Empty sends `text` alone.",
    )
    text = Text(
        max_length=MAX_LONG_TEXT,
        allow_blank=True,
        default="",
        help_text="A reply, which goes before the comments and runs ahead of paused prompts.",
    )
    client_queue_id = Id(default="")


class SendDraftsView(APIView):
    @extend_schema(responses=Drafts)
    def get(self, request: Request, task_id: str) -> Response:
        """List your comments that have yet to be sent."""
        return Response(Drafts({"comments": drafts_of(task_for(request, task_id), signed_in(request))}).data)

    @extend_schema(request=ReviewRequest, responses={201: OpenApiTypes.OBJECT})
    def post(self, request: Request, task_id: str) -> Response:
        """Queue your comments as one prompt, and answer with its entry."""
        task, fields = task_for(request, task_id), validated(ReviewRequest, request.data)
        return Response(send_drafts(task, signed_in(request), fields.pop("comment_ids", None), **fields), 201)


class DraftView(APIView):
    @extend_schema(request=LineComment, responses=Draft)
    def put(self, request: Request, task_id: str, comment_id: str) -> Response:
        """Add a comment to your review, under an id of your choice, or replace it."""
        task, comment = task_for(request, task_id), Comment(**validated(LineComment, request.data))
        return Response(
            Draft(save_draft(task, signed_in(request), comment_id, comment, request.query_params.get("version"))).data
        )

    @extend_schema(responses={204: None})
    def delete(self, request: Request, task_id: str, comment_id: str) -> Response:
        """Remove one of your unsent comments."""
        delete_draft(task_for(request, task_id), signed_in(request), comment_id, request.query_params.get("version"))
        return Response(status=204)


class CommentsView(APIView):
    @extend_schema(request=NewComment, responses={201: OpenApiTypes.OBJECT})
    def post(self, request: Request, task_id: str) -> Response:
        """Queue a comment on a line as a prompt, and answer with its entry."""
        task, fields = task_for(request, task_id), validated(NewComment, request.data)
        client_queue_id = fields.pop("client_queue_id")
        return Response(add_comment(task, Sender.person(signed_in(request)), Comment(**fields), client_queue_id), 201)
