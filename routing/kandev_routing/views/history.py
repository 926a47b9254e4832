from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import trigger_client_event

from kandev.core.accounts import signed_in
from kandev.core.text import storable
from kandev_routing import history
from kandev_routing.forms.queue import IdsForm
from kandev_routing.models import Classification
from kandev_routing.reasons import State
from kandev_routing.views.base import operators_only, page, posted
from kandev_routing.views.queue import to_queue


@require_safe
@operators_only
def listing(request: HttpRequest) -> HttpResponse:
    state, words = request.GET.get("state"), storable(request.GET.get("q", "")[:300]).strip()
    found = Classification.objects.for_display().prefetch_related("reprocessed_as")
    if state in State.values:
        found = found.in_state(state)
    if words:
        found = found.filter(request__folded_title__contains=words.casefold())
    shown = Paginator(found, 30).get_page(request.GET.get("page"))
    return page(request, "history", tab="history", page=shown, states=State.choices, state=state, words=words)


@operators_only
def entry(request: HttpRequest, pk: int) -> HttpResponse:
    """The whole record, with the form that reprocesses it."""
    past = _past(pk)
    form = IdsForm(posted(request), past.request)
    if form.is_valid():
        return to_queue(request, history.reprocess(past, **form.cleaned_data))
    return page(request, "entry", tab="history", past=past, form=form, in_full=True)


@require_POST
@operators_only
def check(request: HttpRequest, pk: int) -> HttpResponse:
    seen = history.check(_past(pk), signed_in(request))
    context = {"past": _past(pk), "in_full": "in_full" in request.POST}
    return trigger_client_event(
        render(request, "routing/parts/past.html", context), "announce", {"text": seen.explanation}
    )


def _past(pk: int) -> Classification:
    return get_object_or_404(Classification.objects.for_display(), pk=pk)
