from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.accounts import signed_in
from kandev.core.api import Choice, Flag, IsAdminOrReading, Items, Text, Whole, validated
from kandev.core.text import MAX_LONG_TEXT
from kandev_forges.connections import MAX_ROUNDS, MAX_TRUSTED, read_issue, save_forge
from kandev_forges.models import Forge, PullRequest
from kandev_forges.pull_requests import open_pull_request, queue_note, refresh_pull_request
from kandev_forges.pushes import push_task, update_task_from_base
from kandev_queue.payloads import Id, Payload
from kandev_tasks.access import managed_workspace, task_for
from kandev_tasks.models import Workspace
from kandev_worktrees.lookups import worktree_of
from kandev_worktrees.remotes import behind_remote


class Reviewed(Payload):
    state = Text(max_length=200, default="", help_text="From changes. If it differs, the answer is `changes_moved`.")


class PushRequest(Reviewed):
    message = Text(max_length=MAX_LONG_TEXT, allow_blank=True, default="", help_text="By default, the task's title.")


class PushResult(Payload):
    remote = Text()
    branch = Text()
    commit = Text()


class UpdateResult(Payload):
    updated = Flag()
    conflicts = Items(child=Text(), help_text="If there are any, the agent was asked to resolve them.")


class BaseStanding(Payload):
    behind_remote = serializers.IntegerField(allow_null=True)


class NewPullRequest(Reviewed):
    title = Text(max_length=200, allow_blank=True, default="", help_text="By default, the task's.")
    body = Text(max_length=MAX_LONG_TEXT, allow_blank=True, required=False, help_text="By default, its description.")


class PullRequestNote(Payload):
    id = Text()
    name = Text(help_text="The check's, or the author's.")
    result = Text(help_text="passed, failed or pending; or approved, changes_requested or blank")
    text = Text()
    place = Text()


class PullRequestSerializer(Payload):
    number = serializers.IntegerField(allow_null=True, help_text="Null until the forge has confirmed it.")
    url = Text()
    state = Text(help_text="open, merged or closed")
    checks = PullRequestNote(many=True)
    reviews = PullRequestNote(many=True)
    problem = Text(help_text="Why it could not be read the last time.")


class NoteChoice(Payload):
    id = Id()


class ForgeSerializer(Payload):
    kind = Choice(Forge.Kind.values)
    url = Text(max_length=500, help_text="The repository's web address.")
    token = Text(max_length=1000, write_only=True, required=False, help_text="Needed for a new address.")
    watch_label = Text(max_length=100, allow_blank=True, required=False, help_text="Issues given it become tasks.")
    watch_step_id = Id(allow_null=True, required=False, help_text="By default, the first step with a prompt.")
    follows_up = Flag(required=False, help_text="Failed checks and trusted comments go to the agent unasked.")
    max_rounds = Whole(min_value=1, max_value=MAX_ROUNDS, required=False, help_text="Of those, with no person acting.")
    trusted_users = Items(
        child=Text(max_length=300), max_length=MAX_TRUSTED, required=False, help_text="Beside those who may write."
    )
    problem = Text(read_only=True, help_text="A wrong token, no answer or a spent rate limit, while that lasts.")


class IssueQuery(Payload):
    url = serializers.URLField(max_length=1000)


class IssueText(Payload):
    title = Text()
    description = Text()


class PushView(APIView):
    @extend_schema(request=PushRequest, responses=PushResult)
    def post(self, request: Request, task_id: str) -> Response:
        """Commit what is uncommitted, and push the task's branch."""
        task, fields = task_for(request, task_id), validated(PushRequest, request.data)
        return Response(PushResult(push_task(task, signed_in(request), **fields)).data)


class BaseView(APIView):
    @extend_schema(responses=BaseStanding)
    def get(self, request: Request, task_id: str) -> Response:
        """Count the commits of its remote that the base lacks."""
        return Response({"behind_remote": behind_remote(worktree_of(task_for(request, task_id)))})


class UpdateView(APIView):
    @extend_schema(request=None, responses=UpdateResult)
    def post(self, request: Request, task_id: str) -> Response:
        """Fetch, and merge the base into the task."""
        return Response(UpdateResult(update_task_from_base(task_for(request, task_id), signed_in(request))).data)


class PullRequestView(APIView):
    @extend_schema(responses=PullRequestSerializer)
    def get(self, request: Request, task_id: str) -> Response:
        """Get the pull request as it was last read."""
        return Response(PullRequestSerializer(get_object_or_404(PullRequest, task=task_for(request, task_id))).data)

    @extend_schema(request=NewPullRequest, responses=PullRequestSerializer)
    def post(self, request: Request, task_id: str) -> Response:
        """Push, and open one unless the task has one open."""
        task, fields = task_for(request, task_id), validated(NewPullRequest, request.data)
        return Response(PullRequestSerializer(open_pull_request(task, signed_in(request), **fields)).data)


class RefreshView(APIView):
    @extend_schema(request=None, responses=PullRequestSerializer)
    def post(self, request: Request, task_id: str) -> Response:
        """Read it from the forge now."""
        rows = PullRequest.objects.filter(task=task_for(request, task_id))
        refresh_pull_request(get_object_or_404(rows), pressed=True)
        return Response(PullRequestSerializer(get_object_or_404(rows)).data)


class NotePromptView(APIView):
    @extend_schema(request=NoteChoice, responses={201: OpenApiTypes.OBJECT})
    def post(self, request: Request, task_id: str) -> Response:
        """Queue a check or a comment as a prompt, and answer with its entry."""
        task, fields = task_for(request, task_id), validated(NoteChoice, request.data)
        return Response(queue_note(task, signed_in(request), fields["id"]), 201)


class ForgeView(APIView):
    permission_classes = [IsAdminOrReading]
    serializer_class = ForgeSerializer

    def get(self, request: Request, workspace_id: str) -> Response:
        return Response(
            ForgeSerializer(get_object_or_404(Forge, workspace=managed_workspace(request, workspace_id))).data
        )

    def put(self, request: Request, workspace_id: str) -> Response:
        """Try the token, and save. Settings that are left out stay as they are."""
        workspace, fields = managed_workspace(request, workspace_id), validated(ForgeSerializer, request.data)
        return Response(ForgeSerializer(save_forge(workspace.pk, **fields)).data)

    def delete(self, request: Request, workspace_id: str) -> Response:
        Forge.objects.filter(workspace=managed_workspace(request, workspace_id)).delete()
        return Response(status=204)


class IssueView(APIView):
    @extend_schema(parameters=[IssueQuery], responses=IssueText)
    def get(self, request: Request, workspace_id: str) -> Response:
        """Get an issue of the workspace's forge, as a new task's fields."""
        workspace = get_object_or_404(Workspace.objects.visible_to(signed_in(request)), pk=workspace_id)
        return Response(read_issue(workspace.pk, validated(IssueQuery, request.query_params.dict())["url"]))
