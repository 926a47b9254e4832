"""What a person can do to the running of a queue: Auto-run, drain, a start time, Stop and Send Now."""

from collections.abc import Sequence
from datetime import datetime
from itertools import takewhile

from django.utils.translation import gettext as _

from kandev.core.errors import Invalid
from kandev_queue.errors import (
    AttachmentOverflow,
    QueueEmpty,
    ReferenceOverflow,
    SendNowConflict,
    SessionBusy,
)
from kandev_queue.holds import Reason, why_held
from kandev_queue.joined_prompts import belong_together, join
from kandev_queue.models import Entry, QueueState, Turn
from kandev_queue.prompts import Excess, excess
from kandev_queue.queues import locked_queue
from kandev_queue.session_queue import Queue
from kandev_queue.shown import Shown
from kandev_queue.timers import end_timer, force_start
from kandev_queue.turns import cancel_turn, halt, withdraw
from kandev_queue.unfinished import unfinished_prompt
from kandev_sessions.identity import SessionIdentity
from kandev_tasks.resumption import end_issue_hold

OVERFLOWS = {Excess.TEXT: Invalid, Excess.ATTACHMENTS: AttachmentOverflow, Excess.REFERENCES: ReferenceOverflow}


def set_auto_run(identity: SessionIdentity, enabled: bool, shown: Shown) -> bool:
    """Turn Auto-run on or off, and return whether that started a prompt."""
    with locked_queue(identity) as queue:
        if enabled:
            shown.require_hold(queue)
            end_issue_hold(queue.task)
        # Off ends a timer too. Its retry then waits at the head, so that On does not skip it.
        force_start(queue)
        queue.set_auto_run(enabled)
        return queue.start_next()


def drain(identity: SessionIdentity, shown: Shown) -> bool:
    with locked_queue(identity) as queue:
        if queue.queues.busy(queue.task):
            raise SessionBusy
        shown.require_hold(queue)
        end_issue_hold(queue.task)
        force_start(queue)
        queue.set_auto_run(True)
        return queue.start_next()


def resume_at(identity: SessionIdentity, at: datetime | None, shown: Shown) -> None:
    """Hold the queue until this time. None removes a start time, and turns a scheduled retry into a pause."""
    with locked_queue(identity) as queue:
        queue.require_active()
        shown.require_hold(queue)
        state = queue.state
        if at:
            queue.lift_budget_hold()
            cut_off = state.paused_reason and unfinished_prompt(queue)
            queue.set_timer(at, Reason.START_TIME, goes_on=bool(state.goes_on or cut_off))
        elif state.resume_at:
            # With Auto-run on, the next prompt would start at once: ahead of the failed one, or into the limit.
            if state.auto_run and state.goes_on:
                queue.set_auto_run(False, QueueState.Pause.TURN_FAILED)
            elif state.resume_reason in (Reason.USAGE_LIMIT, Reason.OVER_BUDGET):
                queue.set_auto_run(False)
            queue.clear_timer()


def stop(identity: SessionIdentity, turn_generation: int | None = None) -> bool:
    """Cancel the open turn or the timer, and return whether there was one. With a generation, leave a later turn."""
    with locked_queue(identity) as queue:
        has_work = queue.state.resume_at or not queue.is_idle
        if not has_work or turn_generation not in (None, queue.state.turn_generation):
            return False
        halt(queue)
        queue.pause(QueueState.Pause.STOPPED)
        return True


def send_now(identity: SessionIdentity, entry_id: str | None, only: Sequence[str] | None, shown: Shown) -> int:
    """Run one entry, or with None all of them as one prompt, in place of the open turn. Return how many were sent.

    `only` narrows "all" to these entries. Just those at the head that belong together are joined, and the rest
    follow as turns of their own.
    """
    with locked_queue(identity) as queue:
        _require_no_firm_hold(queue)
        shown.require_turn(queue)
        shown.require_hold(queue)
        withdraw(queue)
        if entry_id:
            entries = [queue.find(entry_id)]
        else:
            named = queue.waiting if only is None else queue.waiting.filter(pk__in=only)
            entries = _belonging_together(queue, shown.narrow(queue, list(named)))
        entry_ids = [entry.pk for entry in entries]
        shown.require_text(queue, *entries)
        shown.require_order(entry_ids)
        _require_one_prompt(entries)
        end_timer(queue)
        queue.set_auto_run(True)
        if running := queue.turn():
            # `finish_turn` opens their turn when this one has ended.
            queue.waiting.filter(pk__in=entry_ids).update(state=Entry.State.RESERVED)
            cancel_turn(queue, running, Turn.Cancel.SEND_NOW)
        else:
            queue.open_turn(entry_ids, by_send_now=True)
        return len(entries)


def _belonging_together(queue: Queue, entries: list[Entry]) -> list[Entry]:
    if not entries or not queue.session.abilities.takes_joined_prompts:
        return entries[:1]
    first, *rest = entries
    return [first, *takewhile(lambda each: belong_together(first.prompt, each.prompt), rest)]


def _require_no_firm_hold(queue: Queue) -> None:
    hold = why_held(queue)
    if hold and hold.session_id:
        raise SendNowConflict(_("The task is working in another session. Make this one current, or stop the other."))
    if hold and hold.firm:
        raise SendNowConflict(hold.reason.label)
    turn = queue.turn()
    if turn and (turn.cancel == Turn.Cancel.SEND_NOW or (turn.by_send_now and not turn.sent_at)):
        raise SendNowConflict


def _require_one_prompt(entries: list[Entry]) -> None:
    if not entries:
        raise QueueEmpty
    prompt = entries[0].prompt
    for entry in entries[1:]:
        prompt = join(prompt, entry.prompt)
        if too_much := excess(prompt):
            raise OVERFLOWS[too_much](too_much.value)
