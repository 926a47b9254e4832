"""The routes by which a task is pushed, and its pull request opened and followed."""

from collections.abc import Sequence
from typing import Any

from django.shortcuts import get_object_or_404
from django.utils.translation import gettext as _
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.accounts import signed_in
from kandev.core.api import Choice, Flag, Items, Text, validated
from kandev.core.errors import Invalid, NotFound
from kandev.core.text import MAX_LONG_TEXT
from kandev_forges.connections import forge_of
from kandev_forges.descriptions import describe
from kandev_forges.feedback import MOST_SHOWN, send_chosen, shown_feedback
from kandev_forges.models import Feedback, PullRequest
from kandev_forges.pull_request_sync import sync_now
from kandev_forges.pull_requests import open_pull_request
from kandev_forges.pushes import Pushed, push_task, update_task_from_base
from kandev_queue.payloads import Id, Payload
from kandev_queue.prompts import Sender
from kandev_tasks.access import task_for
from kandev_worktrees.api.changes import InRepository
from kandev_worktrees.lookups import first_worktree, worktrees_on_disk
from kandev_worktrees.remotes import fetch_and_count_behind


class Reviewed(Payload):
    state = Text(max_length=200, default="", help_text="From changes. If it differs, the answer is `changes_moved`.")


class PushRequest(Reviewed):
    message = Text(max_length=MAX_LONG_TEXT, allow_blank=True, default="", help_text="By default, the task's title.")


class OnePush(InRepository):
    remote = Text()
    branch = Text()
    commit = Text()


class PushResult(OnePush):
    others = OnePush(many=True, required=False, help_text="Those of further repositories, if the task has several.")


class UpdateResult(Payload):
    updated = Flag()
    conflicts = Items(child=Text(), help_text="If there are any, the agent was asked to resolve them.")


class BaseStanding(Payload):
    behind_remote = serializers.IntegerField(allow_null=True)


class NewPullRequest(Reviewed):
    title = Text(max_length=200, allow_blank=True, default="", help_text="By default, the task's.")
    body = Text(max_length=MAX_LONG_TEXT, allow_blank=True, default="", help_text="By default, Kandev writes it.")


class PullRequestNote(Payload):
    id = Text()
    name = Text(help_text="The check's, or the author's.")
    result = Text(help_text="passed, failed or pending; or approved, changes_requested or blank")
    text = Text()
    place = Text()


class FeedbackSerializer(Payload):
    id = Text(source="key")
    kind = Choice(Feedback.Kind.values)
    name = Text(help_text="The check's, the author's, or that of the branch that it conflicts with.")
    text = Text()
    place = Text()
    is_trusted = Flag(help_text="If not, it reaches the agent only when a member sends it.")
    stage = Choice(Feedback.Stage.values, help_text="It can be sent while `new`, or `removed` from the queue.")


class OnePullRequest(InRepository):
    number = serializers.IntegerField(allow_null=True, help_text="Null until the forge has confirmed it.")
    url = Text()
    state = Text(help_text="open, merged or closed")
    head = Text(help_text="The commit that its checks are about.")
    unpushed = Flag(source="is_outdated", help_text="The task has work that it lacks.")
    has_conflict = Flag()
    checks = PullRequestNote(many=True)
    reviews = PullRequestNote(many=True)
    feedback = serializers.SerializerMethodField(help_text="What the agent could be given, or has been.")
    problem = Text(source="last_problem", help_text="Why it could not be read or followed up the last time.")

    @extend_schema_field(FeedbackSerializer(many=True))
    def get_feedback(self, pull: PullRequest) -> Any:
        return FeedbackSerializer(shown_feedback(pull), many=True).data


class PullRequestSerializer(OnePullRequest):
    others = OnePullRequest(
        many=True, required=False, help_text="Those of further repositories, if the task has several."
    )


def _with_others(kind: type[InRepository], items: Sequence[Pushed | PullRequest]) -> Response:
    if not items:
        raise NotFound
    first, *others = kind(items, many=True).data
    return Response(first | {"others": others} if items[0].prefix else first)


class Description(Payload):
    body = Text()


class NoteChoice(Payload):
    id = Id(required=False)
    ids = Items(child=Id(), max_length=MOST_SHOWN, required=False, help_text="Several, which go in one prompt.")
    repository = Text(
        max_length=600,
        default="",
        allow_blank=True,
        trim_whitespace=False,
        help_text="Whose request they are of, if the task has several.",
    )


class PushView(APIView):
    @extend_schema(request=PushRequest, responses=PushResult)
    def post(self, request: Request, task_id: str) -> Response:
        """Commit what is uncommitted, and push the task's branch. It is never forced.

        The refusals are 409 `push_rejected`, `unpublished_base`, `no_remote`, `cannot_push` during a turn,
        `hook_refused` with the `hook` and its `output`, and those of a merge.
        """
        task, fields = task_for(request, task_id), validated(PushRequest, request.data)
        return _with_others(OnePush, push_task(task, signed_in(request), **fields))


class BaseView(APIView):
    @extend_schema(responses=BaseStanding)
    def get(self, request: Request, task_id: str) -> Response:
        """Count the commits of its remote that the base lacks."""
        counts = [
            count
            for count in map(fetch_and_count_behind, worktrees_on_disk(task_for(request, task_id)))
            if count is not None
        ]
        return Response({"behind_remote": sum(counts) if counts else None})


class UpdateView(APIView):
    @extend_schema(request=None, responses=UpdateResult)
    def post(self, request: Request, task_id: str) -> Response:
        """Fetch, and merge the base into the task."""
        return Response(UpdateResult(update_task_from_base(task_for(request, task_id), signed_in(request))).data)


class PullRequestView(APIView):
    @extend_schema(responses=PullRequestSerializer)
    def get(self, request: Request, task_id: str) -> Response:
        """Get the pull request as it was last read."""
        return _with_others(OnePullRequest, list(task_for(request, task_id).pull_requests.all()))

    @extend_schema(request=NewPullRequest, responses=PullRequestSerializer)
    def post(self, request: Request, task_id: str) -> Response:
        """Push, and open a pull request unless the task has one open.

        After `forge_unreachable`, repeat the request. After `forge_refused`, nothing was opened.
        """
        task, fields = task_for(request, task_id), validated(NewPullRequest, request.data)
        return _with_others(OnePullRequest, open_pull_request(task, signed_in(request), **fields))


class DescriptionView(APIView):
    @extend_schema(responses=Description)
    def get(self, request: Request, task_id: str) -> Response:
        """Get the description that Kandev would write for a new one."""
        task = task_for(request, task_id)
        forge, worktree = forge_of(task.workspace_id), first_worktree(task)
        # With several repositories it is sent to each, and no one's template fits them all.
        return Response({"body": describe(forge, task, worktree, with_template=not worktree.prefix)})


class RefreshView(APIView):
    @extend_schema(request=None, responses=PullRequestSerializer)
    def post(self, request: Request, task_id: str) -> Response:
        """Read it from the forge now."""
        rows = PullRequest.objects.filter(task=task_for(request, task_id))
        for row in rows.all():
            sync_now(row)
        return _with_others(OnePullRequest, list(rows))


class NotePromptView(APIView):
    @extend_schema(request=NoteChoice, responses={201: OpenApiTypes.OBJECT})
    def post(self, request: Request, task_id: str) -> Response:
        """Queue these checks and comments as one prompt, and answer with its entry."""
        task, fields = task_for(request, task_id), validated(NoteChoice, request.data)
        if not (keys := {*fields.get("ids", ()), *filter(None, [fields.get("id")])}):
            raise Invalid(_("Tick the checks and comments to send."))
        pull = get_object_or_404(PullRequest, task=task, prefix=fields["repository"] and f"{fields['repository']}/")
        return Response(send_chosen(forge_of(task.workspace_id), pull, keys, Sender.person(signed_in(request))), 201)
