"""One session's queue under its lock. Every change to a queue is made through this object."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.db.models import Model, QuerySet
from django.utils import timezone
from django.utils.functional import lazy

from kandev.core.events import Event, emit
from kandev.core.prepared import write
from kandev.core.stored_text import to_columns, translated
from kandev.core.wakeups import announce
from kandev_queue import reads
from kandev_queue.errors import EntryNotFound, TaskArchived
from kandev_queue.events import CLOCK_TOPIC, RUNNER_TOPIC, QueueEvent, publish, turn_topic
from kandev_queue.holds import Hold, Reason, why_held
from kandev_queue.models import Attachment, Entry, QueueSettings, QueueState, Turn
from kandev_queue.prompts import COMMAND, Prompt
from kandev_sessions.messages import save_messages
from kandev_sessions.models import Message, Session
from kandev_tasks.models import Task

if TYPE_CHECKING:
    from kandev_queue.queues import Queues

LIVE = (Entry.State.WAITING, Entry.State.RESERVED)


class Entries(QuerySet[Entry]):
    """A queue's entries. A write through these, however they were filtered, is a change to that queue."""

    def __init__(self, *args: Any, hints: dict[str, Any], **kwargs: Any) -> None:
        # Django hands a queryset's hints on to each one that it makes from it.
        super().__init__(*args, hints=hints, **kwargs)  # type: ignore[misc]
        self.queue: Queue = hints["queue"]

    def update(self, **fields: Any) -> int:
        count = super().update(**fields)
        self.queue.count_writes(count)
        return count

    def delete(self) -> tuple[int, dict[str, int]]:
        deleted = super().delete()
        self.queue.count_writes(deleted[0])
        return deleted


class Queue:
    def __init__(self, session: Session, queues: "Queues") -> None:
        self.session, self.queues = session, queues
        self.identity = session.identity
        self.task = queues.locks.tasks[self.identity.task_id]
        self.writes = 0
        # A person has asked to start now, even though the agent is at its usage limit.
        self.ignores_limit = False
        self._state_as_read: dict[str, Any] | None = None
        self._turn: Turn | None = None

    def preload(self, state: QueueState | None, turn: Turn | None) -> None:
        """Take the state and the open turn from a caller that has just read them, under this lock."""
        self.state, self._turn = self._keep_state(state), turn

    @cached_property
    def state(self) -> QueueState:
        return self._keep_state(reads.state.first(self.session.pk))

    def _keep_state(self, stored: QueueState | None) -> QueueState:
        state = stored or QueueState(session=self.session)
        self._state_as_read = dict(vars(state))
        return state

    @property
    def changed(self) -> bool:
        """Say whether its entries or its state have been written under this lock."""
        return self.writes > 0 or (self._state_as_read is not None and self._state_as_read != vars(self.state))

    @cached_property
    def settings(self) -> QueueSettings:
        return QueueSettings.objects.get()

    @property
    def surroundings(self) -> reads.Surroundings:
        """Return the workspace, step, agent and limit, cached until the task moves."""
        key = self.session.pk, self.task.step_id
        if key not in self.queues.surroundings:
            found = self.queues.surroundings[key] = reads.surroundings(self.session.pk)
            if found.step.pk == self.task.step_id:
                self.task.step = found.step
        return self.queues.surroundings[key]

    # Reading

    @property
    def entries(self) -> QuerySet[Entry]:
        return Entries(Entry, hints={"queue": self}).filter(session=self.session)

    @property
    def waiting(self) -> QuerySet[Entry]:
        return self.entries.filter(state=Entry.State.WAITING)

    @property
    def reserved(self) -> QuerySet[Entry]:
        return self.entries.filter(state=Entry.State.RESERVED)

    def counts(self) -> Counter[str]:
        """Count the waiting entries and the reserved ones."""
        return Counter(dict(reads.counts(self.session.pk)))

    def head(self) -> str | None:
        """Return the id of the first waiting entry. It is read again only after a write."""
        if self.session.pk not in self.queues.heads:
            self.queues.heads[self.session.pk] = next((pk for (pk,) in reads.head(self.session.pk)), None)
        return self.queues.heads[self.session.pk]

    def tail(self) -> Entry | None:
        return reads.tail.first(self.session.pk)

    def position(self, entry: Entry) -> int:
        """Return the entry's place among the waiting ones, from 1, or 0 for a head that has been reserved."""
        return self.waiting.filter(rank__lte=entry.rank).count()

    def find(self, entry_id: str) -> Entry:
        entry = self.waiting.filter(pk=entry_id).first()
        if entry is None:
            raise EntryNotFound
        return entry

    @property
    def is_idle(self) -> bool:
        return self.session.state == Session.State.IDLE

    @property
    def has_work(self) -> bool:
        """Say whether it would start a prompt if no other session had a turn open."""
        return self.state.auto_run and not self.state.resume_at and self.head() is not None

    def turn(self) -> Turn | None:
        if not (self.is_idle or self._turn):
            self._turn = Turn.objects.get(session=self.session, closed_at=None)
        return None if self.is_idle else self._turn

    @property
    def refuses_agents(self) -> bool:
        """Say whether an agent's prompt would run here unasked, and so get around that agent's permission requests."""
        agent = self.session.agent
        return agent is not None and (agent.approve_all or not agent.abilities.asks_permission)

    def require_active(self) -> None:
        if self.task.archived_at:
            raise TaskArchived

    def recognise_command(self, prompt: Prompt) -> Prompt:
        """Mark a prompt whose first word only its agent's list can tell from a path."""
        text, offered = prompt.content.lstrip(), False
        if text.startswith("/") and not COMMAND.match(text) and self.session.agent:
            lists = self.session.agent.offers.values_list("commands", flat=True)
            word = text.split(maxsplit=1)[0]
            offered = any(word == f"/{command['name']}" for commands in lists for command in commands)
        return prompt if offered == prompt.offered_command else replace(prompt, offered_command=offered)

    # Writing

    def write(self, row: Model) -> None:
        """Store a row that the status shows."""
        write(row)
        self.count_writes(1)

    def delete(self, entry: Entry) -> None:
        self.count_writes(entry.delete()[0])

    def count_writes(self, count: int) -> None:
        self.writes += count
        # Every queue's, since a transfer writes to two through one.
        self.queues.heads.clear()

    def next_rank(self) -> int:
        self.state.last_rank += 1
        return self.state.last_rank

    def insert(self, prompt: Prompt, *, first: bool = False) -> Entry:
        self.require_active()
        entry = Entry(session=self.session, rank=-self.next_rank() if first else self.next_rank())
        entry.prompt = self.recognise_command(prompt)
        self.write(entry)
        _link_attachments(entry)
        return entry

    def rewrite(self, entry: Entry, prompt: Prompt) -> Entry:
        if entry.attachments:
            Attachment.objects.filter(entry=entry).update(entry=None)
        entry.prompt = self.recognise_command(prompt)
        entry.revision += 1
        self.write(entry)
        _link_attachments(entry)
        return entry

    def soft_delete(self, entries: QuerySet[Entry]) -> int:
        """Remove entries in a way that Undo can reverse."""
        return entries.update(state=Entry.State.REMOVED, removed_at=timezone.now())

    def set_auto_run(self, enabled: bool, reason: str = "", detail: str = "") -> None:
        self.state.auto_run, self.state.paused_reason = enabled, reason
        self.state.paused_detail, self.state.paused_detail_parts = to_columns(detail)
        self.state.hold_generation += not enabled
        self.state.let_through = []

    def pause(self, reason: QueueState.Pause, detail: str = "") -> None:
        """Pause the backlog, if there is one. A person's own Off gets no reason, so a transfer will not lift it."""
        if reason != QueueState.Pause.STOPPED:
            emit(Event.PAUSED, self.task, reason.label)
        # A start time must not run the backlog past what has just gone wrong.
        self.clear_timer()
        self.state.let_through = []
        # If a prompt ran during an earlier pause, its own reason replaces that one.
        if (self.state.auto_run or self.state.paused_reason) and self.waiting.exists():
            self.set_auto_run(False, reason, detail)

    def lift_empty_pause(self) -> str | None:
        """Lift a pause that has nothing left to hold, and say which it was. A person's own Off stays."""
        reason = self.state.paused_reason
        if not reason or self.waiting.exists():
            return None
        self.lift_budget_hold()
        self.set_auto_run(True)
        return reason

    def lift_budget_hold(self) -> None:
        if self.state.paused_reason == QueueState.Pause.OVER_BUDGET:
            self.set_auto_run(True)
        if self.state.resume_reason == Reason.OVER_BUDGET:
            self.clear_timer()

    def let_through_ids(self) -> list[str]:
        """List the ids of the entries that run although Auto-run is off."""
        return list(self.entries.filter(pk__in=self.state.let_through, state__in=LIVE).values_list("pk", flat=True))

    def let_through(self, entry: Entry) -> None:
        """Run this entry although Auto-run is off: ahead of the held ones, and after any let through before."""
        self.state.let_through = [*self.let_through_ids(), entry.pk]
        for entry_id in reversed(self.state.let_through):
            self.entries.filter(pk=entry_id).update(rank=-self.next_rank())
        entry.refresh_from_db(fields=["rank"])

    def set_timer(self, at: datetime, reason: Reason, *, goes_on: bool = False) -> None:
        self.state.resume_at, self.state.resume_reason, self.state.goes_on = at, reason, goes_on
        self.state.hold_generation += 1
        announce(CLOCK_TOPIC)

    def clear_timer(self) -> None:
        self.state.resume_at, self.state.resume_reason, self.state.goes_on = None, "", False

    def set_state(self, state: Session.State, *messages: Message) -> None:
        """Store the session's state, and any messages that go with the change."""
        self.session.state = state
        if messages:
            save_messages(self.session, messages, "state")
        else:
            write(self.session, "state")

    def record(self, *messages: Message) -> None:
        save_messages(self.session, messages)

    def record_notice(self, text: str, status: str = "info") -> None:
        self.record(Message(kind=Message.Kind.NOTICE, status=status, text=text))

    def wake_agent(self) -> None:
        announce(turn_topic(self.identity))

    def open_turn(self, entry_ids: Sequence[str], *, by_send_now: bool = False, wake: bool = True) -> None:
        self.waiting.filter(pk__in=entry_ids).update(state=Entry.State.RESERVED)
        self.state.turn_generation += 1
        turn = Turn(
            session=self.session,
            task=self.task,
            generation=self.state.turn_generation,
            entry_ids=list(entry_ids),
            by_send_now=by_send_now,
        )
        write(turn)
        self._turn = None
        self.set_state(Session.State.STARTING)
        if wake:
            announce(RUNNER_TOPIC, turn_topic(self.identity))

    def start_next(self, *, wake: bool = True) -> bool:
        """Reserve the head and open its turn, unless something holds the session."""
        if hold := why_held(self, starting=True):
            self._record_hold(hold)
            return False
        if head := self.head():
            self.open_turn([head], wake=wake)
        return head is not None

    def _record_hold(self, hold: Hold) -> None:
        """Store a hold that comes from outside the task as a timer, a pause or a wish for a slot, so that it ends."""
        if self.state.resume_at:
            return
        if hold.reason == Reason.OVER_BUDGET:
            self._hold_for_budget(hold)
        elif hold.until:
            self.set_timer(hold.until, hold.reason)
        elif hold.reason == Reason.STEP_FULL and not self.task.slot:
            self.task.write(slot=Task.Slot.WANTED)
            announce(CLOCK_TOPIC)

    def _hold_for_budget(self, hold: Hold) -> None:
        # Only a prompt that was let through gets here with Auto-run off, and the rest must stay held afterwards.
        if self.state.auto_run:
            self.set_auto_run(False, QueueState.Pause.OVER_BUDGET, hold.detail)
        elif not hold.until:
            self.state.let_through = []
        if hold.until:
            self.set_timer(hold.until, hold.reason)
        # Trying again gets the same answer, which is no news.
        if self.session.messages.values_list("text", flat=True).last() != to_columns(hold.detail)[0]:
            self.record_notice(hold.detail)
            emit(Event.PAUSED, self.task, lazy(translated, str)(hold.detail), until=hold.until)

    def save(self) -> None:
        self.state.status_generation += 1
        stored, self._state_as_read = self._state_as_read or {}, dict(vars(self.state))
        write(self.state, *(name for name, value in vars(self.state).items() if value != stored.get(name)))
        publish(QueueEvent(self.task.workspace_id, self.identity))


def _link_attachments(entry: Entry) -> None:
    if entry.attachments:
        Attachment.objects.filter(pk__in=[file["attachment_id"] for file in entry.attachments]).update(entry=entry)
