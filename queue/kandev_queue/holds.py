"""The one gate: may this session start its next prompt, and if not, why."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from kandev_queue import sentences
from kandev_queue.budgets import find_overrun, lock_turn_budget
from kandev_tasks.models import Task

if TYPE_CHECKING:
    from kandev_queue.session_queue import Queue


class Reason(models.TextChoices):
    ARCHIVED = "archived", _("The task is archived.")
    FILES_BUSY = "files_busy", _("These prompts wait while the task's files are merged or put back.")
    OTHER_TASKS = "other_tasks", sentences.OTHER_TASKS
    HELD = "held", sentences.HELD
    NOT_CURRENT = "not_current", _("These prompts wait until this session is the task's current one.")
    OTHER_TURN = "other_turn", _("These prompts wait for a turn in another of the task's sessions.")
    OWN_TURN = "own_turn", _("These prompts wait for the running turn.")
    PAUSED = "paused", sentences.PAUSED
    AUTO_RUN_OFF = "auto_run_off", sentences.AUTO_RUN_OFF
    START_TIME = "start_time", _("These prompts wait for their start time.")
    PASSING_FAULT = "passing_fault", _("The last turn was cut off, and will be tried again.")
    USAGE_LIMIT = "usage_limit", _("The agent is at its usage limit.")
    OVER_BUDGET = "over_budget", _("The workspace has spent its budget for 24 hours.")
    STEP_FULL = "step_full", _("These prompts wait for room in the task's step.")


@dataclass(frozen=True)
class Hold:
    reason: Reason
    # The other session that this one waits for.
    session_id: str | None = None
    # Send Now goes past a hold that is not firm.
    firm: bool = True
    until: datetime | None = None
    detail: str = ""


def archived(queue: "Queue") -> Hold | None:
    return Hold(Reason.ARCHIVED) if queue.task.archived_at else None


def files_busy(queue: "Queue") -> Hold | None:
    return Hold(Reason.FILES_BUSY) if queue.task.files_locked_for else None


def other_tasks(queue: "Queue") -> Hold | None:
    return Hold(Reason.OTHER_TASKS) if queue.task.is_waiting else None


def held(queue: "Queue") -> Hold | None:
    return Hold(Reason.HELD) if queue.task.held_for else None


def not_current(queue: "Queue") -> Hold | None:
    if queue.session.is_current:
        return None
    current = queue.queues.current(queue.task)
    # A reviewer is never current, so all of its prompts run aside.
    if not queue.session.is_author or (current and queue.waiting.values_list("aside", flat=True).first()):
        return Hold(Reason.OTHER_TURN, current.session.pk) if current and current.has_work else None
    return Hold(Reason.NOT_CURRENT, current.session.pk if current else None)


def other_turn(queue: "Queue") -> Hold | None:
    busy = queue.queues.busy(queue.task)
    return Hold(Reason.OTHER_TURN, busy.session.pk) if busy and busy is not queue else None


def own_turn(queue: "Queue") -> Hold | None:
    return None if queue.is_idle else Hold(Reason.OWN_TURN, firm=False)


def timer(queue: "Queue") -> Hold | None:
    state = queue.state
    return Hold(Reason(state.resume_reason), firm=False, until=state.resume_at) if state.resume_at else None


def switched_off(queue: "Queue") -> Hold | None:
    if queue.state.auto_run:
        return None
    if queue.state.let_through and queue.head() in queue.state.let_through:
        return None
    return Hold(Reason.PAUSED if queue.state.paused_reason else Reason.AUTO_RUN_OFF, firm=False)


def limited(queue: "Queue") -> Hold | None:
    limit = queue.surroundings.limit
    if limit and limit.until > timezone.now() and not queue.ignores_limit:
        return Hold(Reason.USAGE_LIMIT, firm=False, until=limit.until)
    return None


def over_budget(queue: "Queue") -> Hold | None:
    # A script costs nothing.
    if queue.session.abilities.converses and (overrun := find_overrun(queue.surroundings.workspace)):
        return Hold(Reason.OVER_BUDGET, firm=False, until=overrun.until, detail=overrun.figures)
    return None


def step_full(queue: "Queue") -> Hold | None:
    if queue.task.slot != Task.Slot.GRANTED and queue.surroundings.step.max_running is not None:
        return Hold(Reason.STEP_FULL, firm=False)
    return None


# Firm holds come first, so that Send Now cannot pass one that a softer hold hides.
CHECKS = (archived, files_busy, other_tasks, held, not_current, other_turn, own_turn, timer, switched_off)
# These cost a query, so they are asked only when there is a prompt to start.
LAST_CHECKS = (limited, over_budget, step_full)


def why_held(queue: "Queue", *, starting: bool = False) -> Hold | None:
    """Return the first reason why this queue may not start its next prompt, or None."""
    if (hold := _first(CHECKS, queue)) or not queue.head():
        return hold
    if starting:
        lock_turn_budget(queue.surroundings.workspace)
    return _first(LAST_CHECKS, queue)


def _first(checks: Iterable[Callable[["Queue"], Hold | None]], queue: "Queue") -> Hold | None:
    return next(filter(None, (check(queue) for check in checks)), None)
