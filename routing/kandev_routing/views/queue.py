"""Pending requests, and the search that adds one. The queue's script classifies through the REST route."""

from dataclasses import dataclass

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST, require_safe

from kandev.core.accounts import signed_in
from kandev.core.errors import Conflict, Invalid
from kandev_routing.arr.client import ArrUnreachable
from kandev_routing.arr.titles import Title
from kandev_routing.forms.queue import HitForm, SearchForm
from kandev_routing.intake import add_request
from kandev_routing.models import Library, MediaRequest, MediaType, RequestStatus
from kandev_routing.rules import Suggestion, rules_in_force, suggest
from kandev_routing.servers import search_titles
from kandev_routing.views.base import operators_only, page

SHOWN = 100


@dataclass(frozen=True)
class Row:
    request: MediaRequest
    # Each library with its number, which is its key up to 9.
    choices: list[tuple[int, Library]]
    suggestion: Suggestion | None


@require_safe
@operators_only
def queue(request: HttpRequest, start: int = 0) -> HttpResponse:
    """From an id on and not by page number, so that a row can leave the list only by being dealt with."""
    pending = list(MediaRequest.objects.filter(status=RequestStatus.PENDING, pk__gte=start)[: SHOWN + 1])
    choices, rules = {kind: _numbered_libraries(kind) for kind in MediaType.values}, list(rules_in_force())
    return page(
        request,
        "queue",
        tab="queue",
        rows=[Row(each, choices[each.media_type], suggest(each, rules)) for each in pending[:SHOWN]],
        start=start,
        later=pending[SHOWN].pk if len(pending) > SHOWN else None,
        has_libraries=any(choices.values()),
        search=SearchForm(),
    )


def _numbered_libraries(media_type: str) -> list[tuple[int, Library]]:
    # One that is switched off keeps its number, so that the others' keys stay as people know them.
    numbered = enumerate(Library.objects.filter(media_type=media_type), 1)
    return [(number, library) for number, library in numbered if library.is_active]


@require_safe
@operators_only
def search(request: HttpRequest) -> HttpResponse:
    form, hits, problem = SearchForm(request.GET), None, None
    if form.is_valid():
        try:
            hits = _with_queued(form.cleaned_data["media_type"], search_titles(**form.cleaned_data))
        except (ArrUnreachable, Conflict) as refusal:
            problem = refusal.message
    return page(request, "search", tab="queue", search=form, hits=hits, problem=problem)


def _with_queued(media_type: str, titles: list[Title]) -> list[tuple[Title, bool]]:
    name = "tmdb_id" if media_type == MediaType.MOVIE else "tvdb_id"
    ids = [getattr(title, name) for title in titles]
    pending = MediaRequest.objects.filter(status=RequestStatus.PENDING, media_type=media_type, **{f"{name}__in": ids})
    queued = set(pending.values_list(name, flat=True))
    return [(title, getattr(title, name) in queued) for title in titles]


@require_POST
@operators_only
def add(request: HttpRequest) -> HttpResponse:
    form = HitForm(request.POST)
    if not form.is_valid():
        raise Invalid(_("That title could not be added. Search for it again."))
    added = add_request(requester=signed_in(request).username, **form.cleaned_data)
    return to_queue(request, added)


def to_queue(request: HttpRequest, added: MediaRequest) -> HttpResponse:
    """Show the queue with this request in focus."""
    messages.success(request, _("%s was added to the queue.") % added)
    ahead = MediaRequest.objects.filter(status=RequestStatus.PENDING, pk__lt=added.pk).count()
    return redirect(reverse("routing-queue", args=[added.pk] if ahead >= SHOWN else [], fragment=f"request-{added.pk}"))
