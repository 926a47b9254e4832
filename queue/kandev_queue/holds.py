"""The one gate: may this session start its next prompt, and if not, why."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from django.db import models
from django.utils.translation import gettext_lazy as _

if TYPE_CHECKING:
    from kandev_queue.queues import Queue


class Reason(models.TextChoices):
    ARCHIVED = "archived", _("The task is archived.")
    FILES_BUSY = "files_busy", _("These prompts wait while the task's files are merged or put back.")
    NOT_CURRENT = "not_current", _("These prompts wait until this session is the task's current one.")
    OTHER_TURN = "other_turn", _("These prompts wait for a turn in another of the task's sessions.")
    OWN_TURN = "own_turn", _("These prompts wait for the running turn.")
    PAUSED = "paused", _("The queue is paused.")
    AUTO_RUN_OFF = "auto_run_off", _("Auto-run is off.")


@dataclass(frozen=True)
class Hold:
    reason: Reason
    # The other session that this one waits for.
    session_id: str | None = None
    # Send Now goes past a hold that is not firm.
    firm: bool = True


def archived(queue: "Queue") -> Hold | None:
    return Hold(Reason.ARCHIVED) if queue.task.archived_at else None


def files_busy(queue: "Queue") -> Hold | None:
    return Hold(Reason.FILES_BUSY) if queue.task.held_for else None


def not_current(queue: "Queue") -> Hold | None:
    if queue.session.is_current:
        return None
    current = queue.queues.current(queue.task)
    if current and queue.waiting.values_list("aside", flat=True).first():
        return Hold(Reason.OTHER_TURN, current.session.pk) if current.has_work else None
    return Hold(Reason.NOT_CURRENT, current.session.pk if current else None)


def other_turn(queue: "Queue") -> Hold | None:
    busy = queue.queues.busy(queue.task)
    return Hold(Reason.OTHER_TURN, busy.session.pk) if busy and busy is not queue else None


def own_turn(queue: "Queue") -> Hold | None:
    return None if queue.is_idle else Hold(Reason.OWN_TURN, firm=False)


def switched_off(queue: "Queue") -> Hold | None:
    if queue.state.auto_run:
        return None
    if queue.state.let_through and queue.waiting.values_list("pk", flat=True).first() in queue.state.let_through:
        return None
    return Hold(Reason.PAUSED if queue.state.paused_reason else Reason.AUTO_RUN_OFF, firm=False)


# Firm holds come first, so that no other hides one.
CHECKS = (archived, files_busy, not_current, other_turn, own_turn, switched_off)


def why_held(queue: "Queue") -> Hold | None:
    return next(filter(None, (check(queue) for check in CHECKS)), None)
