"""A conversation's messages as HTML: the latest, those next to one, and those that changed after a cursor."""

from functools import partial
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render
from django.template.loader import render_to_string
from django.views.decorators.cache import never_cache

from kandev.core.accounts import signed_in
from kandev.core.errors import Refusal
from kandev.core.terminal import plain
from kandev_sessions.access import session_for
from kandev_sessions.identity import SessionNotFound
from kandev_sessions.messages import changes, fitting
from kandev_sessions.models import Message, Session
from kandev_sessions.tool_paths import TaskFolder
from kandev_worktrees.lookups import folder_of

PAGE = 60
# Rendering takes time by the character.
CHARACTERS = 300_000


class Place(forms.Form):
    after = forms.IntegerField(required=False, min_value=0, max_value=2**63 - 1)
    before = forms.IntegerField(required=False, min_value=0, max_value=2**63 - 1)
    following = forms.IntegerField(required=False, min_value=0, max_value=2**63 - 1)


def _folder(session: Session) -> TaskFolder:
    return TaskFolder(partial(folder_of, str(session.task_id)))


def as_html(session: Session, messages: list[Message], *, for_admin: bool = False) -> str:
    context = {"session": session, "items": messages, "folder": _folder(session), "for_admin": for_admin}
    return render_to_string("workbench/conversation/messages.html", context)


def latest_page(session: Session, before: int | None = None, *, for_admin: bool) -> dict[str, Any]:
    """Render the latest messages. The cursor was read with the session, so a later change is never missed."""
    earlier = session.messages.all() if before is None else session.messages.filter(pk__lt=before)
    found, more = fitting(earlier.order_by("-pk"), PAGE, CHARACTERS)
    return {
        "html": as_html(session, found[::-1], for_admin=for_admin),
        "cursor": session.message_revision,
        "more": more,
    }


def incarnation_for(request: HttpRequest, session_id: str, incarnation: str) -> Session:
    session = session_for(signed_in(request), session_id)
    if session.queue_incarnation_id != incarnation:
        raise SessionNotFound
    return session


@never_cache
def messages(request: HttpRequest, session_id: str, incarnation: str) -> HttpResponse:
    session, place = incarnation_for(request, session_id, incarnation), Place(request.GET)
    if not place.is_valid():
        raise Refusal
    for_admin = signed_in(request).is_superuser
    after, following = place.cleaned_data["after"], place.cleaned_data["following"]
    if following is not None:
        found, more = fitting(session.messages.filter(pk__gt=following).order_by("pk"), PAGE, CHARACTERS)
        last = found[-1].pk if found else following
        return JsonResponse({"html": as_html(session, found, for_admin=for_admin), "last": last, "more": more})
    if after is None:
        return JsonResponse(latest_page(session, place.cleaned_data["before"], for_admin=for_admin))
    changed, more = fitting(changes(session, after), PAGE, CHARACTERS)
    cursor = changed[-1].revision if changed else after
    return JsonResponse({"html": as_html(session, changed, for_admin=for_admin), "cursor": cursor, "more": more})


@never_cache
def unfolded(request: HttpRequest, session_id: str, incarnation: str, message_id: int) -> HttpResponse:
    """Render the inside of a folded message on demand. These are most of a conversation, and are seldom opened."""
    session = incarnation_for(request, session_id, incarnation)
    item = get_object_or_404(session.messages, pk=message_id)
    context = {"session": session, "item": item, "folder": _folder(session)}
    return render(request, "workbench/conversation/unfolded.html", context)


@never_cache
def whole_text(request: HttpRequest, session_id: str, incarnation: str, message_id: int) -> HttpResponse:
    item = get_object_or_404(incarnation_for(request, session_id, incarnation).messages, pk=message_id)
    return HttpResponse(
        item.text if item.kind == Message.Kind.PROMPT else plain(item.text), content_type="text/plain; charset=utf-8"
    )
