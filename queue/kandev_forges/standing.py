"""What a task's pull request needs next, and from whom. The loop acts on it, and the task's status shows it."""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from kandev.core.events import Event, emit
from kandev.core.stored_text import joined, to_columns
from kandev.core.wakeups import announce
from kandev_forges import sentences
from kandev_forges.models import Feedback, Forge, PullRequest, PushFailure
from kandev_queue.models import Entry
from kandev_reviews.verdicts import APPROVALS
from kandev_sessions.locks import locked
from kandev_tasks.models import Task
from kandev_tasks.workspaces import workspace_topic
from kandev_workflow.conditions import clear_condition, set_condition
from kandev_workflow.dependencies import AT_WORK
from kandev_workflow.landings import IN_LINE
from kandev_workflow.models import Condition, State
from kandev_workflow.status_rules import CUT_SHORT
from kandev_worktrees.diff_status import diff_status_of
from kandev_worktrees.models import DiffStatus

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

Stage = Feedback.Stage

CONDITION = "pull_request"
# Its key among the task's automatic moves, which a person's action clears.
ROUNDS = "pull_request"
# A check that waits for somebody's approval would otherwise hold the comments back for good.
CHECKS_END_IN = timedelta(hours=2)
PASSING_TRIES = 3
MOST_URGENT_FIRST = (State.NEEDS_YOU, State.WAITING, State.READY, State.DONE)

_WAITING = Entry.objects.filter(session__task=OuterRef("pk"), state=Entry.State.WAITING)
AT_REST = Q(~AT_WORK, ~Exists(_WAITING), ~IN_LINE, files_locked_for="", archived_at=None)


@dataclass(frozen=True)
class Need:
    state: State
    reason: "StrOrPromise"
    # What to emit when this becomes true, unless it has a notification already.
    event: Event | None = None


@dataclass(frozen=True)
class Standing:
    """A task's rows as they were read. Whatever acts on it checks again, under the task's lock."""

    task: Task
    forge: Forge | None
    # One for each repository that has had one, and the one that `feedback`, rounds and `need` are about.
    pulls: tuple[PullRequest, ...]
    pull: PullRequest | None
    diff: DiffStatus

    @classmethod
    def of(cls, task: Task) -> "Standing":
        forge, pulls = Forge.objects.filter(pk=task.workspace_id).first(), tuple(PullRequest.objects.filter(task=task))
        first = min(pulls, key=lambda pull: not pull.is_open, default=None)
        return cls(task, forge, pulls, first, diff_status_of(task))

    def each(self) -> list["Standing"]:
        """Return it once for each pull request, or once if there is none."""
        return [self if pull is self.pull else replace(self, pull=pull) for pull in self.pulls] or [self]

    @property
    def open_pulls(self) -> list[PullRequest]:
        return [pull for pull in self.pulls if pull.is_open]

    @property
    def awaited(self) -> list[PullRequest]:
        """List those that keep the task from being done. A closed one does so while its repository has changes."""
        unmerged = (pull for pull in self.pulls if not (pull.has_landed or pull.ended_early))
        return [pull for pull in unmerged if pull.state != PullRequest.State.CLOSED or self.has_changes_for(pull)]

    def has_changes_for(self, pull: PullRequest) -> bool:
        paths = self.diff.paths if pull.prefix else None
        return bool(self.diff.file_count) and (paths is None or any(path.startswith(pull.prefix) for path in paths))

    @property
    def open_pull(self) -> PullRequest | None:
        return self.pull if self.pull and self.pull.is_open else None

    @cached_property
    def feedback(self) -> list[Feedback]:
        return list(self.open_pull.feedback.filter(Q(is_open=True) | Q(stage=Stage.SENT))) if self.open_pull else []

    @cached_property
    def is_at_rest(self) -> bool:
        return Task.objects.filter(AT_REST, pk=self.task.pk).exists()

    @cached_property
    def is_stuck(self) -> bool:
        """Say whether the task needs a person for a reason of its own, which its status gives."""
        if self.task.step.reviews and not APPROVALS.filter(task=self.task).exists():
            return True
        has_failed = self.diff.verdict == DiffStatus.Verdict.FAILED
        return (
            bool(self.task.attention or self.task.held_for) or has_failed or CUT_SHORT.filter(task=self.task).exists()
        )

    @property
    def is_unpushed(self) -> bool:
        return any(pull.lacks(self.diff.state) for pull in self.open_pulls)

    @cached_property
    def is_in_round(self) -> bool:
        """Say whether the agent was given something for which a push and a reply are owed."""
        follows_up = self.forge is not None and self.forge.follows_up
        sent = Feedback.objects.filter(pull_request__in=self.open_pulls, stage=Stage.SENT, is_followed=True)
        return follows_up and sent.exists()

    @property
    def owes_push(self) -> bool:
        if self.task.push_due:
            # The step's own prompt may have failed, and that is for a person.
            return not (self.task.held_for or CUT_SHORT.filter(task=self.task).exists())
        return self.is_in_round and self.is_unpushed and not self.is_stuck

    @cached_property
    def failure(self) -> PushFailure | None:
        same = {"generation": self.task.transition_generation, "state": self.diff.state}
        return PushFailure.objects.filter(task=self.task, **same).first() if self.owes_push else None

    @property
    def awaits_checks(self) -> bool:
        return self.runs_checks or (self.open_pull is not None and self.open_pull.expects_checks)

    @property
    def runs_checks(self) -> bool:
        pull = self.open_pull
        is_running = pull is not None and any(check["result"] == "pending" for check in pull.checks)
        return is_running and pull is not None and pull.head_at > timezone.now() - CHECKS_END_IN

    @property
    def due(self) -> list[Feedback]:
        """List what goes to the agent unasked. The words of an approval ask for nothing."""
        new = (row for row in self.feedback if row.stage == Stage.NEW and row.is_open and row.is_trusted)
        return [row for row in new if row.kind != Feedback.Kind.COMMENT or (row.text and row.verdict != "approved")]

    @property
    def has_rounds_left(self) -> bool:
        return self.forge is not None and self.task.automatic_moves.get(ROUNDS, 0) < self.forge.max_rounds

    @cached_property
    def can_follow_up(self) -> bool:
        step, authors = self.task.step, self.task.sessions.authoring_agents()
        is_followed = (
            self.forge is not None and self.forge.follows_up and not (step.is_done and not step.opens_pull_request)
        )
        return is_followed and step.abilities.converses and authors.exists()

    @property
    def is_round_due(self) -> bool:
        is_free = self.is_at_rest and not (self.is_stuck or self.task.push_due or self.is_in_round or self.is_unpushed)
        return bool(self.due) and is_free and self.can_follow_up and self.has_rounds_left and not self.awaits_checks

    def need(self) -> Need | None:
        """Return what the task's status should say. A turn or a prompt that will run outranks it."""
        pull = self.pull
        if self.failure:
            return self._failed_push(self.failure)
        if self.task.push_due or pull is None or self.forge is None:
            return None
        if pull.last_problem and pull.state != PullRequest.State.CLOSED:
            return self._unreadable(self.forge, pull)
        if pull.number is None:
            return Need(State.WAITING, sentences.UNCONFIRMED)
        if pull.state == PullRequest.State.CLOSED:
            reason = sentences.ONE_WAS_CLOSED % pull.name if len(self.pulls) > 1 else sentences.WAS_CLOSED
            return Need(State.NEEDS_YOU, reason, Event.STUCK) if self.has_changes_for(pull) else None
        if pull.ended_early and not self.awaited and not pull.lacks(self.diff.state):
            # Its diff stays until the local base has been pulled, and it has been measured again.
            return Need(State.DONE, "")
        if pull.state == PullRequest.State.MERGED:
            is_due = pull.done_due and not self.awaited
            is_left = is_due and pull.lacks(self.diff.state) and self.diff.file_count and not self.is_stuck
            return Need(State.NEEDS_YOU, sentences.MERGED_WITHOUT, Event.STUCK) if is_left else None
        if self.is_stuck:
            return None
        # Ready ranks below a failed turn or test, which may end the round before this is next asked.
        return Need(State.READY, sentences.IN_ROUND) if self.is_in_round else self._open_request(pull)

    def _failed_push(self, failure: PushFailure) -> Need:
        reason = joined(" ", sentences.NOT_PUSHED, "" if failure.is_output else failure.coded_problem)
        if failure.may_pass and failure.tries <= PASSING_TRIES:
            return Need(State.WAITING, reason)
        return Need(State.NEEDS_YOU, reason, Event.STUCK)

    def _unreadable(self, forge: Forge, pull: PullRequest) -> Need:
        if forge.trouble in (Forge.Trouble.AWAY, Forge.Trouble.LIMIT):
            return Need(State.WAITING, forge.problem)
        if forge.trouble:
            return Need(State.NEEDS_YOU, forge.problem, Event.STUCK)
        is_merged = pull.state == PullRequest.State.MERGED
        return Need(State.NEEDS_YOU, sentences.NOT_LANDED if is_merged else sentences.NOT_FOLLOWED, Event.STUCK)

    def _open_request(self, pull: PullRequest) -> Need:
        if self.is_unpushed:
            return Need(State.NEEDS_YOU, sentences.UNPUSHED)
        if self.due and self.can_follow_up:
            if not self.has_rounds_left:
                return Need(State.NEEDS_YOU, sentences.OUT_OF_ROUNDS, Event.LOOP_STOPPED)
            return Need(State.WAITING, sentences.CHECKS_RUNNING if self.awaits_checks else sentences.ROUND_DUE)
        # What is new has had its own notification. What the agent has tried and not mended has not.
        is_new = any(row.stage == Stage.NEW and row.kind == Feedback.Kind.CHECK for row in self.feedback)
        if pull.check_result == "failed":
            return Need(State.NEEDS_YOU, sentences.CHECKS_FAILED, None if is_new else Event.STUCK)
        if pull.has_conflict:
            return Need(State.NEEDS_YOU, sentences.CONFLICTS, Event.STUCK)
        unsent = [row for row in self.feedback if row.is_unsent and row.is_trusted and row.verdict != "approved"]
        is_answered = any(
            row.stage not in Feedback.UNSENT and row.kind == Feedback.Kind.COMMENT for row in self.feedback
        )
        if pull.verdict == "changes_requested" and (any(row.text for row in unsent) or (unsent and not is_answered)):
            return Need(State.NEEDS_YOU, sentences.CHANGES_REQUESTED)
        if any(row.text for row in unsent):
            return Need(State.NEEDS_YOU, sentences.HAS_COMMENTS)
        if self.runs_checks:
            return Need(State.WAITING, sentences.CHECKS_RUNNING)
        return Need(State.READY, sentences.AWAITS_REVIEW, Event.REVIEW)


def update_standing(task_id: str) -> None:
    """Store what the task's status says of its push and its pull request, and notify once of each change."""
    with locked(tasks=[task_id]) as locks:
        for task in locks.tasks.values():
            needs = [(now, need) for now in Standing.of(task).each() if (need := now.need())]
            if not needs:
                clear_condition(task, CONDITION)
                continue
            now, need = min(needs, key=lambda found: MOST_URGENT_FIRST.index(found[1].state))
            if set_condition(task, CONDITION, need.state, need.reason) and need.event:
                _notify(now, need.event, need)


def _notify(now: Standing, event: Event, need: Need) -> None:
    if pull := now.pull:
        news = f"{event} {pull.head} {now.task.automatic_moves.get(ROUNDS, 0)} {to_columns(need.reason)[0]}"
        if pull.notified == news:
            return
        pull.write(notified=news)
    emit(event, now.task, need.reason)


def forget_pull_requests(workspace_id: str) -> None:
    """Delete a workspace's pull requests, whose numbers mean nothing on another forge, and their statuses."""
    PullRequest.objects.filter(task__workspace=workspace_id).delete()
    clear_standings(workspace_id)


def clear_standings(workspace_id: str) -> None:
    Condition.objects.filter(task__workspace=workspace_id, kind=CONDITION).delete()
    announce(workspace_topic(workspace_id))
