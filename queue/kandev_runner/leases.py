"""Which runner may write for a session."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Exists, F, FilteredRelation, OuterRef, Q, QuerySet
from django.utils import timezone

from kandev.core.prepared import Joined
from kandev.core.text import new_id
from kandev_queue.models import QueueState, Turn
from kandev_queue.queues import locked_queue
from kandev_queue.session_queue import Queue
from kandev_runner.models import Lease
from kandev_sessions.identity import SessionIdentity
from kandev_sessions.models import Session
from kandev_workflow.turn_end import abandon_turn, fail_to_start

LEASE_FOR = timedelta(seconds=20)


@dataclass(frozen=True)
class Claim:
    identity: SessionIdentity
    token: str
    # The token of a runner that never released the lease. Its agent may still be running.
    displaced: str = ""


class LeaseLost(Exception):
    pass


def sessions_to_run(runner: str, *, take_over: bool = True) -> list[Session]:
    """List sessions with an open turn and no other runner's lease. Sent turns come first: they only need closing."""
    leased = Lease.objects.filter(session=OuterRef("session")).exclude(runner=runner)
    if take_over:
        leased = leased.filter(expires_at__gt=timezone.now())
    turns = Turn.objects.filter(~Exists(leased), closed_at=None).select_related("session")
    return [turn.session for turn in turns.order_by(F("sent_at").asc(nulls_last=True), "opened_at")]


def claim(identity: SessionIdentity, runner: str) -> Claim | None:
    """Take the session's lease and close any turn that its last runner left. Return None if another runner has it.

    Call this only for a session that this process is not running, so that a lease in its own name is stale.
    """
    with locked_queue(identity) as queue:
        earlier = Lease.objects.filter(session=queue.session).first()
        if earlier and earlier.runner != runner and earlier.expires_at > timezone.now():
            return None
        lease = Lease(session=queue.session, runner=runner, token=new_id(), expires_at=timezone.now() + LEASE_FOR)
        lease.save()
        turn = queue.turn()
        if earlier or (turn and turn.sent_at):
            abandon_turn(queue)
        if queue.session.state == Session.State.WAITING_FOR_ROOM:
            queue.set_state(Session.State.STARTING)
        return Claim(identity, lease.token, earlier.token if earlier else "")


def fail_session(identity: SessionIdentity, runner: str, failure: str) -> None:
    """Pause a session that this runner could not start. Leave one that another runner has leased."""
    with locked_queue(identity) as queue:
        if not Lease.objects.filter(session=queue.session).exclude(runner=runner).exists():
            release(queue, None, failure)


def mark_waiting(identity: SessionIdentity) -> None:
    with locked_queue(identity) as queue:
        if queue.session.state == Session.State.STARTING and not Lease.objects.filter(session=queue.session).exists():
            queue.set_state(Session.State.WAITING_FOR_ROOM)


def renew(tokens: Collection[str]) -> set[str]:
    """Extend these leases, and return the tokens that are still valid."""
    leased = Lease.objects.filter(token__in=tokens)
    renewed = leased.update(expires_at=timezone.now() + LEASE_FOR)
    return set(tokens if renewed == len(tokens) else leased.values_list("token", flat=True))


def _leased_session(session_id: str, token: str) -> QuerySet[Session]:
    open_turn = FilteredRelation("turns", condition=Q(turns__closed_at=None))
    return Session.objects.filter(pk=session_id, lease__token=token).alias(open_turn=open_turn)


_state_and_turn = Joined(_leased_session, ("queue_state", QueueState), ("open_turn", Turn))


@contextmanager
def leased_queue(claim: Claim) -> Iterator[Queue]:
    """Lock the queue and check the lease. Every write that a runner makes goes through here."""
    with locked_queue(claim.identity) as queue:
        # Another runner may have claimed the session while this one was frozen.
        if not (rows := _state_and_turn(queue.session.pk, claim.token)):
            raise LeaseLost
        queue.preload(*rows[0])
        yield queue


def release(queue: Queue, generation: int | None, failure: str = "") -> None:
    """Delete the lease, closing the turn that was being worked on if it is still open."""
    turn = queue.turn()
    if turn and failure and not turn.sent_at:
        # Left open, it would be claimed again at once and fail the same way.
        fail_to_start(queue, turn.generation, failure)
    elif turn and turn.generation == generation:
        abandon_turn(queue)
    Lease.objects.filter(session=queue.session).delete()
