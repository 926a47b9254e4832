from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.api import Choice, Flag, IsAdminOrReading, Items, Text, Whole, validated
from kandev_forges.connections import MAX_ROUNDS, MAX_TRUSTED, remove_forge, save_forge
from kandev_forges.models import Forge
from kandev_forges.task_sources import open_issues, read_source
from kandev_queue.payloads import Id, Payload
from kandev_tasks.access import managed_workspace, workspace_for
from kandev_workflow.sources import open_tasks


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
    description = Text(help_text="As an agent gets it, with the forge's words quoted.")
    version = Text(help_text="A digest of these.")


class OpenIssue(Payload):
    url = Text()
    number = Whole()
    title = Text()
    task_id = Text(allow_null=True, help_text="The task that is open for it.")


class OpenIssues(Payload):
    issues = OpenIssue(many=True)


class ForgeView(APIView):
    permission_classes = [IsAdminOrReading]
    serializer_class = ForgeSerializer

    def get(self, request: Request, workspace_id: str) -> Response:
        """Get the workspace's forge, without its token."""
        return Response(
            ForgeSerializer(get_object_or_404(Forge, workspace=managed_workspace(request, workspace_id))).data
        )

    def put(self, request: Request, workspace_id: str) -> Response:
        """Try the token, and save. Settings that are left out stay as they are."""
        workspace, fields = managed_workspace(request, workspace_id), validated(ForgeSerializer, request.data)
        return Response(ForgeSerializer(save_forge(workspace.pk, **fields)).data)

    def delete(self, request: Request, workspace_id: str) -> Response:
        """Disconnect the forge. Admins only."""
        remove_forge(managed_workspace(request, workspace_id).pk)
        return Response(status=204)


class IssueView(APIView):
    @extend_schema(parameters=[IssueQuery], responses=IssueText)
    def get(self, request: Request, workspace_id: str) -> Response:
        """Get an issue or a pull request of the workspace's forge, as a new task would have it."""
        workspace, query = workspace_for(request, workspace_id), validated(IssueQuery, request.query_params.dict())
        return Response(IssueText(read_source(workspace, query["url"])).data)


class IssuesView(APIView):
    @extend_schema(responses=OpenIssues)
    def get(self, request: Request, workspace_id: str) -> Response:
        """List the newest hundred open issues of the workspace's forge."""
        issues = open_issues(workspace_for(request, workspace_id).pk)
        tasks = {task.source: task.pk for task in open_tasks(workspace_id, issues)}
        listed = [vars(issue) | {"url": url, "task_id": tasks.get(url)} for url, issue in issues.items()]
        return Response(OpenIssues({"issues": listed}).data)
