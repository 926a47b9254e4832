"""Pending requests, and the search that adds one. The queue's script acts through the REST routes."""

import json
import re
from dataclasses import dataclass

from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST, require_safe

from kandev.core.accounts import signed_in
from kandev.core.errors import Conflict, Invalid
from kandev.core.idempotency import once
from kandev_routing.arr.client import ArrUnreachable
from kandev_routing.arr.titles import Title
from kandev_routing.forms.queue import HitForm, SearchForm
from kandev_routing.intake import add_unless_waiting, id_names
from kandev_routing.models import Classification, Library, MediaRequest, MediaType, RequestStatus
from kandev_routing.rules import Suggestion, conditions_of
from kandev_routing.servers import search_titles
from kandev_routing.suggestions import Adviser
from kandev_routing.views.base import operators_only, page

SHOWN = 100


@dataclass(frozen=True)
class Row:
    request: MediaRequest
    # Each library with its number, which is its key up to 9.
    choices: list[tuple[int, Library]]
    suggestion: Suggestion | None
    past: Classification | None = None

    @property
    def details(self) -> list[str]:
        known = self.request.details or {}
        words = [known.get(name) for name in ("certification", "language", "studio", "network")]
        return [*known.get("genres", []), *filter(None, words)]

    @property
    def learned_rule(self) -> str:
        """Serialize the learned rule for "Make it a rule", so that the rule that was shown is the one saved."""
        if not (self.suggestion and self.suggestion.may_be_adopted):
            return ""
        rule = self.suggestion.rule
        return json.dumps({"library_id": rule.library_id, **conditions_of(rule)})


@require_safe
@operators_only
def queue(request: HttpRequest, start: int = 0) -> HttpResponse:
    """Show the pending requests from an id on.

    Page numbers would shift rows out of the list before anybody dealt with them. `with` names requests to show in any
    state: those on the caller's screen, or one just added.
    """
    pending = MediaRequest.objects.filter(status=RequestStatus.PENDING, pk__gte=start)
    first = list(pending.values_list("pk", flat=True)[: SHOWN + 1])
    named = re.findall("[0-9]{1,15}", request.GET.get("with", ""))[-5 * SHOWN :]
    shown = list(MediaRequest.objects.filter(Q(pk__in=first[:SHOWN]) | Q(pk__in=named)).select_related("cancelled_by"))
    done = [each.pk for each in shown if each.status == RequestStatus.COMPLETED]
    history = {past.request_id: _latest(past) for past in Classification.objects.for_display().filter(request__in=done)}
    choices, adviser = {kind: _numbered_libraries(kind) for kind in MediaType.values}, Adviser()
    return page(
        request,
        "queue",
        tab="queue",
        rows=[Row(each, choices[each.media_type], adviser.suggest(each), history.get(each.pk)) for each in shown],
        start=start,
        later=first[SHOWN] if len(first) > SHOWN else None,
        has_libraries=any(choices.values()),
        search=SearchForm(),
    )


def _latest(past: Classification) -> Classification:
    """Follow a routing to the one that has taken its place."""
    while (again := past.successor) and again.status == RequestStatus.COMPLETED:
        past = Classification.objects.for_display().get(request=again)
    return past


def _numbered_libraries(media_type: str) -> list[tuple[int, Library]]:
    in_use = Library.objects.filter(media_type=media_type, is_active=True)
    return sorted(((library.number or 0, library) for library in in_use), key=lambda numbered: numbered[0])


@require_safe
@operators_only
def search(request: HttpRequest) -> HttpResponse:
    form, hits, problem = SearchForm(request.GET), None, None
    if form.is_valid():
        try:
            hits = _with_requests(form.cleaned_data["media_type"], search_titles(**form.cleaned_data))
        except (ArrUnreachable, Conflict) as refusal:
            problem = refusal.message
    return page(request, "search", tab="queue", search=form, hits=hits, problem=problem)


def _with_requests(
    media_type: str, titles: list[Title]
) -> list[tuple[Title, MediaRequest | None, Classification | None]]:
    """Pair each title with its pending request and its latest routing."""
    name = id_names(media_type)[0]
    ids = [getattr(title, name) for title in titles]
    known = MediaRequest.objects.filter(media_type=media_type, **{f"{name}__in": ids})
    waiting = {each.own_id: each for each in known.filter(status=RequestStatus.PENDING)}
    history = Classification.objects.for_display().filter(request__in=known).order_by("id")
    latest = {past.request.own_id: past for past in history}
    return [(title, waiting.get(key), latest.get(key)) for title, key in zip(titles, ids, strict=True)]


@require_POST
@operators_only
@once
def add(request: HttpRequest) -> HttpResponse:
    form = HitForm(request.POST)
    if not form.is_valid():
        raise Invalid(_("That title could not be added. Search for it again."))
    added, is_new = add_unless_waiting(requester=signed_in(request).username, **form.cleaned_data)
    if is_new:
        return to_queue(request, added)
    messages.info(request, _("%s is already in the queue.") % added)
    return redirect(place_in_queue(added))


def to_queue(request: HttpRequest, added: MediaRequest) -> HttpResponse:
    messages.success(request, _("%s was added to the queue.") % added)
    return redirect(place_in_queue(added))


def place_in_queue(wanted: MediaRequest) -> str:
    """Build the queue's URL with this request in focus, even if a rule has routed it by then."""
    ahead = MediaRequest.objects.filter(status=RequestStatus.PENDING, pk__lt=wanted.pk).count()
    start = [wanted.pk] if ahead >= SHOWN else []
    return reverse("routing-queue", args=start, query={"with": wanted.pk}, fragment=f"request-{wanted.pk}")
