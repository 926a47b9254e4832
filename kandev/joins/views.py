from datetime import UTC
from typing import Any

from django.conf import settings
from django.db.models import Exists, OuterRef, Prefetch
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.parsers import BaseParser
from rest_framework.request import Request
from rest_framework.response import Response

from kandev.core.accounts import signed_in
from kandev.core.api import Flag, Items, Text, validated
from kandev.joins.action_items import make_task
from kandev.joins.dictation import dictate
from kandev.joins.excerpts import excerpt_of, queue_on_new_task, queue_on_task
from kandev_recordings.access import recording_for
from kandev_recordings.api import BYTES, body_of
from kandev_recordings.limits import MAX_PIECE_BYTES
from kandev_recordings.serializers import Id, Language, Zone
from kandev_sessions.api import PrivateView
from kandev_sessions.models import Session
from kandev_tasks.abilities import SCRIPT_RUNNERS
from kandev_tasks.access import workspace_for
from kandev_tasks.models import AgentProfile, Task, Workspace
from kandev_workflow.task_start import Extras, usual_agent
from kandev_worktrees.folders import has_repositories, require_branch

LISTED_TASKS = 50


class DictationSerializer(serializers.Serializer[Any]):
    text = Text(read_only=True)


class DictationQuery(serializers.Serializer[Any]):
    language = Language()


class Unread(BaseParser):
    """Leaves the body unread. The CSRF check parses the body of a POST, and DRF would then refuse audio."""

    media_type = "*/*"

    def parse(self, *args: Any, **options: Any) -> dict[str, Any]:
        return {}


class Dictation(PrivateView):
    parser_classes = [Unread]

    @extend_schema(parameters=[DictationQuery], request=BYTES, responses=DictationSerializer)
    def post(self, request: Request) -> Response:
        """The words of up to five minutes of audio. Nothing is stored."""
        sound = body_of(request, MAX_PIECE_BYTES)(MAX_PIECE_BYTES + 1)
        return Response({"text": dictate(sound, **validated(DictationQuery, request.query_params))})


class ExcerptSerializer(serializers.Serializer[Any]):
    passages = Items(child=Text(max_length=200), min_length=1, max_length=5000)
    instruction = Text(max_length=10_000)
    workspace = Id()
    task = Id(required=False)
    agent = Id(required=False)
    model = Id(default="", allow_blank=True)
    effort = Id(default="", allow_blank=True)
    plan_mode = Flag(default=False)
    base_branch = Text(max_length=200, default="", allow_blank=True)
    request_id = Id(default="")
    time_zone = Zone()


@extend_schema(exclude=True)
class QueueExcerpt(PrivateView):
    """For the recording's page alone, which is where passages get their keys."""

    def post(self, request: Request, session_id: str) -> Response:
        user = signed_in(request)
        recording, body = recording_for(user, session_id), validated(ExcerptSerializer, request.data)
        page_url = _page_url(request, recording)
        excerpt = excerpt_of(recording, body["passages"], body["instruction"], page_url, body.get("time_zone", UTC))
        workspace = workspace_for(request, body["workspace"])
        agent = AgentProfile.objects.filter(pk=body.get("agent")).first()
        extras = Extras((), body["model"], body["effort"], body["plan_mode"])
        if "task" in body:
            task = get_object_or_404(workspace.tasks, pk=body["task"])
            session = queue_on_task(user, excerpt, task, agent, body["request_id"], extras)
        else:
            if base := body["base_branch"]:
                require_branch(workspace.path, base)
            session = queue_on_new_task(user, excerpt, workspace, agent, body["request_id"], extras, base)
        return Response({"url": _session_url(session)}, status=201)


def _page_url(request: Request, recording: Session) -> str:
    path = reverse("session", args=[recording.pk])
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)


class ActionTaskSerializer(serializers.Serializer[Any]):
    workspace_id = Id(write_only=True)
    time_zone = Zone()
    task_id = Text(read_only=True)


class ActionTask(PrivateView):
    @extend_schema(request=ActionTaskSerializer, responses={201: ActionTaskSerializer})
    def post(self, request: Request, session_id: str, item_id: int) -> Response:
        """Make a task of a point of the minutes, with its passage quoted. Asking again gives the same task."""
        user = signed_in(request)
        recording, body = recording_for(user, session_id), validated(ActionTaskSerializer, request.data)
        workspace = workspace_for(request, body["workspace_id"])
        task = make_task(recording, item_id, workspace, _page_url(request, recording), body.get("time_zone", UTC))
        return Response({"task_id": task.pk}, status=201)


def excerpt_targets(request: HttpRequest) -> HttpResponse:
    """Render the dialog's fields. They are fetched as it opens, so that its tasks and members are current."""
    user = signed_in(request)
    current = Session.objects.filter(task=OuterRef("pk"), is_current=True)
    tasks = (
        Task.objects.visible_to(user)
        .filter(archived_at=None)
        .exclude(Exists(current.filter(agent__in=SCRIPT_RUNNERS)))
        .annotate(has_session=Exists(current))
    )
    newest = Prefetch("tasks", tasks.defer("description").order_by("-created_at")[:LISTED_TASKS], to_attr="targets")
    workspaces = Workspace.objects.visible_to(user).prefetch_related("members", newest)
    context = {
        "workspaces": [(workspace, usual_agent(workspace)) for workspace in workspaces],
        "with_branches": [each for each in workspaces if each.use_worktrees and has_repositories(each)],
        "agents": AgentProfile.objects.conversing(),
    }
    return render(request, "joins/excerpt_targets.html", context)


def _session_url(session: Session) -> str:
    return reverse("task", args=[session.task_id], query=None if session.is_current else {"session": session.pk})
