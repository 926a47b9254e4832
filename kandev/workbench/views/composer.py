"""What the composer asks for when it needs it, so that no status has to carry it."""

from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.views.decorators.cache import never_cache

from kandev.core.accounts import User, signed_in
from kandev.workbench.views.conversation import incarnation_for
from kandev_queue.models import Entry, Turn
from kandev_queue.prompts import Prompt, Sender
from kandev_queue.session_queue import LIVE
from kandev_sessions.messages import fitting
from kandev_sessions.models import Message, Session
from kandev_tasks.models import Task

RECALLED = 50


def last_choices(user: User, task: Task, session: Session) -> dict[str, Any]:
    """Return the model, effort and plan mode of this person's last prompt, as the composer's initial values."""
    if entry := Entry.objects.filter(session=session, account=user, state__in=LIVE).last():
        prompt = entry.prompt
    else:
        message = session.messages.filter(kind=Message.Kind.PROMPT, account=user).last()
        prompt = Prompt.of_message(message or Message(), Sender.person(user))
    is_planning = bool(entry) or session.state != Session.State.IDLE or task.attention == Task.Attention.PLAN
    return {"model": prompt.model, "effort": prompt.effort, "plan": prompt.plan_mode and is_planning}


@never_cache
def own_prompts(request: HttpRequest, session_id: str, incarnation: str) -> HttpResponse:
    """List this person's prompts for recall, newest first, beginning with those that still wait."""
    session, user = incarnation_for(request, session_id, incarnation), signed_in(request)
    # Read before the messages, so that a prompt sent in between is listed twice rather than missed.
    entries = Entry.objects.filter(session=session, account=user, state__in=LIVE).order_by("-queued_at")
    waiting = list(entries.values_list("content", flat=True)[:RECALLED])
    sent, _more = fitting(session.messages.filter(kind=Message.Kind.PROMPT, account=user).order_by("-pk"), RECALLED)
    texts = dict.fromkeys(filter(None, [*waiting, *(message.text for message in sent)]))
    return JsonResponse({"prompts": list(texts)[:RECALLED]})


@never_cache
def progress(request: HttpRequest, session_id: str, incarnation: str) -> HttpResponse:
    """Report the open turn's duration and context use.

    The duration is in seconds, since the browser's clock may be off. The context may be the last turn's, since some
    agents report it only as a turn ends.
    """
    session = incarnation_for(request, session_id, incarnation)
    turn = Turn.objects.filter(session=session, closed_at=None, sent_at__isnull=False).first()
    if turn is None or turn.sent_at is None:
        return JsonResponse({"turn_generation": None})
    reports = session.messages.filter(kind=Message.Kind.USAGE, turn_generation__gte=turn.generation - 1)
    report = reports.order_by("turn_generation").values_list("data", flat=True).last()
    return JsonResponse(
        {
            "turn_generation": turn.generation,
            "seconds": (timezone.now() - turn.sent_at).total_seconds(),
            "context": report and {"used": report["used"], "size": report["size"]},
        }
    )
