from django.utils.translation import gettext as _

from kandev.core.errors import Invalid
from kandev_queue.errors import NotAnAuthor
from kandev_queue.holds import Reason
from kandev_queue.models import Entry, PendingMove, QueueState
from kandev_queue.prompts import AGENT_NAME
from kandev_queue.queues import locked_queues
from kandev_queue.session_queue import Queue
from kandev_queue.turns import withdraw
from kandev_sessions.identity import SessionIdentity


def transfer(source: SessionIdentity, destination: SessionIdentity) -> int:
    with locked_queues(source, destination) as queues:
        return move_entries(queues[source.session_id], queues[destination.session_id])


def move_entries(source: Queue, destination: Queue) -> int:
    """Put the source's entries behind the destination's. Each keeps its own Auto-merge switch."""
    if source is destination:
        raise Invalid(_("Choose another session to transfer to."))
    if not (source.session.is_author and destination.session.is_author):
        raise NotAnAuthor
    if source.session.abilities.converses != destination.session.abilities.converses:
        raise Invalid(_("Prompts cannot move between Shell and another agent, since Shell runs them as scripts."))
    destination.require_active()
    withdraw(source)

    moving = source.waiting.exclude(queued_by=AGENT_NAME) if destination.refuses_agents else source.waiting
    entries = [
        Entry(pk=pk, session=destination.session, rank=destination.next_rank())
        for pk in moving.values_list("pk", flat=True)
    ]
    source.entries.bulk_update(entries, ["session", "rank"], 200)

    destination.set_auto_run(_wants_to_run(source.state) and _wants_to_run(destination.state))
    # A start time moves with the prompts. Any other timer is about the agent that they leave.
    if source.state.resume_at and source.state.resume_reason == Reason.START_TIME:
        destination.set_timer(source.state.resume_at, Reason.START_TIME)
    source.clear_timer()
    source.set_auto_run(source.state.auto_run or not source.waiting.exists())

    # A pending move stays behind in a transfer between tasks, or it would move the other task.
    if source.task == destination.task and (move := PendingMove.objects.filter(session=source.session).first()):
        PendingMove.objects.filter(session=destination.session).delete()
        move.session, move.session_incarnation_id = destination.session, destination.identity.session_incarnation_id
        move.save()
    return len(entries)


def _wants_to_run(state: QueueState) -> bool:
    return state.auto_run or bool(state.paused_reason)
