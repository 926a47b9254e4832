"""What each event is about, and who may open that."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from django.urls import reverse

from kandev.core.accounts import User
from kandev.core.events import Event
from kandev_routing.models import CLASSIFY, Classification, MediaRequest, RequestStatus
from kandev_sessions.exports import heading
from kandev_sessions.models import Session
from kandev_tasks.models import Task


@dataclass(frozen=True)
class Subject:
    id: str
    title: str
    path: str


def find(user: User, event: Event, ids: Collection[str]) -> dict[str, Subject]:
    """Find the subjects that the user may open, and for which the event still applies."""
    return {subject.id: subject for subject in FINDERS.get(event, _tasks)(user, ids)}


def _tasks(user: User, ids: Collection[str]) -> Iterator[Subject]:
    for pk, title in Task.objects.visible_to(user).filter(pk__in=ids).values_list("pk", "title"):
        yield Subject(pk, title, reverse("task", args=[pk]))


def _recordings(user: User, ids: Collection[str]) -> Iterator[Subject]:
    for session in Session.objects.visible_to(user).filter(pk__in=ids):
        yield Subject(session.pk, heading(session), reverse("session", args=[session.pk]))


def _pending_requests(user: User, ids: Collection[str]) -> Iterator[Subject]:
    if user.has_perm(CLASSIFY):
        for request in MediaRequest.objects.filter(pk__in=ids, status=RequestStatus.PENDING):
            yield Subject(str(request.pk), str(request), "/routing")


def _routings(user: User, ids: Collection[str]) -> Iterator[Subject]:
    if user.has_perm(CLASSIFY):
        for past in Classification.objects.filter(pk__in=ids).select_related("request"):
            yield Subject(str(past.pk), str(past.request), f"/routing/history/{past.pk}")


FINDERS: dict[Event, Callable[[User, Collection[str]], Iterator[Subject]]] = {
    Event.TRANSCRIPT_DONE: _recordings,
    Event.TRANSCRIPT_FAILED: _recordings,
    Event.CLASSIFY: _pending_requests,
    Event.ROUTING_FAILED: _routings,
}
