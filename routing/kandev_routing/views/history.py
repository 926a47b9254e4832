import contextlib
from typing import Any

from django.contrib import messages
from django.core import signing
from django.core.paginator import Paginator
from django.db.models import F, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRedirect, trigger_client_event

from kandev.core.accounts import signed_in
from kandev.core.errors import Conflict
from kandev.core.idempotency import once
from kandev.core.text import storable
from kandev_routing import history, monitors
from kandev_routing.arr.client import ArrUnreachable
from kandev_routing.errors import InvalidState, NothingToMonitor
from kandev_routing.forms.queue import IdsForm
from kandev_routing.intake import id_names, restore_request, same_title
from kandev_routing.models import Classification, MediaRequest, RequestStatus
from kandev_routing.reasons import AS_SET_UP, Reason, State
from kandev_routing.views.base import operators_only, page, posted
from kandev_routing.views.queue import place_in_queue, to_queue

# The API counts these as failed. The pages do not.
AS_SET_UP_FILTERS = {"saved": Reason.NO_MAPPING, "unmonitored": Reason.LEFT_UNMONITORED}


@require_safe
@operators_only
def listing(request: HttpRequest) -> HttpResponse:
    state, words = request.GET.get("state"), _words(request)
    found = Classification.objects.for_display()
    if state in AS_SET_UP_FILTERS:
        found = found.filter(Q(latest_reason=AS_SET_UP_FILTERS[state]))
    elif state in State.values:
        found = found.in_state(state).exclude(Q(latest_reason__in=AS_SET_UP))
    if words:
        found = found.filter(request__folded_title__contains=words.casefold())
    shown = Paginator(found, 30).get_page(request.GET.get("page"))
    states = [*State.choices, ("saved", _("Saved only")), ("unmonitored", _("Not monitored"))]
    return page(request, "history", tab="history", page=shown, states=states, state=state, words=words)


@require_safe
@operators_only
def dismissed(request: HttpRequest) -> HttpResponse:
    words = _words(request)
    found = MediaRequest.objects.filter(status=RequestStatus.CANCELLED, folded_title__contains=words.casefold())
    found = found.select_related("cancelled_by").order_by(F("cancelled_at").desc(nulls_last=True), "-id")
    shown = Paginator(found, 30).get_page(request.GET.get("page"))
    return page(request, "dismissed", tab="history", page=shown, words=words)


@require_POST
@operators_only
def restore(request: HttpRequest, pk: int) -> HttpResponse:
    try:
        return to_queue(request, restore_request(pk))
    except InvalidState as refusal:
        messages.info(request, str(refusal.message))
        return redirect(place_in_queue(get_object_or_404(MediaRequest, pk=pk)))


@operators_only
def entry(request: HttpRequest, pk: int) -> HttpResponse:
    """Show a record and its Reprocess form. Changed ids are shown as a title before they are used."""
    past, found = _past(pk), {}
    form = IdsForm(posted(request), past.request)
    if form.is_valid():
        if (title := _agreed_title(request, form, past.request)) is not None:
            return _reprocess(request, past=past, corrections=form.cleaned_data | title)
        found = _resolve(past, form.ids)
    others = Classification.objects.for_display().filter(request__in=same_title(past.request))[:10]
    found["is_being_sent"] = history.is_being_sent(past)
    return page(request, "entry", tab="history", past=past, form=form, in_full=True, others=others, **found)


def _agreed_title(request: HttpRequest, form: IdsForm, old: MediaRequest) -> dict[str, Any] | None:
    """Return the title that the person confirmed for these ids, or None if they have not seen it yet."""
    if all(value == getattr(old, name) for name, value in form.ids.items()):
        return {}
    with contextlib.suppress(signing.BadSignature):
        ids, title = signing.loads(request.POST.get("agreed", ""), salt=__name__)
        if ids == form.ids:
            return dict(title)
    return None


def _resolve(past: Classification, ids: dict[str, Any]) -> dict[str, Any]:
    try:
        hit = history.resolve(past, **ids)
    except (ArrUnreachable, Conflict) as refusal:
        return {"problem": refusal.message, "agreed": signing.dumps([ids, {}], salt=__name__)}
    if not hit:
        return {"problem": _("The server knows no title with these ids.")}
    title = {name: getattr(hit, name) for name in ("year", *id_names(past.request.media_type))}
    title["title"] = hit.title or past.request.title
    return {"hit": hit, "agreed": signing.dumps([ids, title], salt=__name__)}


@once
def _reprocess(request: HttpRequest, past: Classification, corrections: dict[str, Any]) -> HttpResponse:
    if (newer := past.successor) and newer.status == RequestStatus.COMPLETED:
        messages.info(request, _("This record had been reprocessed already. Here is what came of that."))
        return redirect("routing-entry", newer.classification.pk)
    return to_queue(request, history.reprocess(past, **corrections))


@require_POST
@operators_only
def check(request: HttpRequest, pk: int) -> HttpResponse:
    seen = history.record_check(_past(pk), signed_in(request))
    return _row(request, _past(pk), seen.explanation)


@require_POST
@operators_only
def monitor(request: HttpRequest, pk: int) -> HttpResponse:
    try:
        monitors.monitor_later(_past(pk), signed_in(request))
    except NothingToMonitor as refusal:
        return _row(request, _past(pk), str(refusal.message))
    past = _past(pk)
    return _row(request, past, "" if past.under_way else past.latest_explanation)


@require_POST
@operators_only
def refile(request: HttpRequest, pk: int, library_id: int) -> HttpResponse:
    try:
        routing = history.refile(_past(pk), library_id, signed_in(request))
    except Conflict as refusal:
        return _row(request, _past(pk), str(refusal.message))
    return HttpResponseClientRedirect(reverse("routing-entry", args=[routing.classification.pk]))


@require_safe
@operators_only
def row(request: HttpRequest, pk: int) -> HttpResponse:
    """Render a history row, or answer 204 while it is under way. The page polls this."""
    past = _past(pk)
    return HttpResponse(status=204) if past.under_way else _row(request, past, past.message)


def _row(request: HttpRequest, past: Classification, news: str) -> HttpResponse:
    in_full = "in_full" in request.POST or "in_full" in request.GET
    response = render(request, "routing/parts/past.html", {"past": past, "in_full": in_full})
    return trigger_client_event(response, "announce", {"text": news}) if news else response


def _words(request: HttpRequest) -> str:
    return storable(request.GET.get("q", "")[:300]).strip()


def _past(pk: int) -> Classification:
    return get_object_or_404(Classification.objects.for_display(), pk=pk)
