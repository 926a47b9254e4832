"""Random histories with kills and restarts. Then everybody leaves, and no task may be left stuck in silence."""

import contextlib
import random
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from kandev.core.errors import Refusal
from kandev_queue.models import Entry, Limit, QueueState, Turn
from kandev_queue.queues import locked_queue
from kandev_reviews import requests
from kandev_reviews.models import Review
from kandev_sessions.models import Session
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile, Task
from kandev_workflow.clock import run_due_timers
from kandev_workflow.dependencies import set_waits
from kandev_workflow.merge_loop import run_round
from kandev_workflow.models import Wait
from kandev_workflow.moves import sweep_moves
from kandev_workflow.removal import archive_task, unarchive_task
from kandev_workflow.retries import PASSING_FAULT, RetryableFailure
from kandev_workflow.status import statuses_of
from kandev_workflow.turn_end import fail_to_start, finish_turn
from kandev_worktrees.diff_status import diff_status_of, write_diff_status
from tests.support.queues import LocalSession

STEPS = ["Backlog", "In progress", "In progress", "Test", "Review", "Done"]
LIMIT = RetryableFailure(is_limit=True)


class Killed(Exception):
    pass


class Night:
    def __init__(self, board, seed):
        self.board, self.random = board, random.Random(seed)
        pick = self.random.choice
        AgentProfile.objects.update(on_limit=pick(["wait", "pause"]))
        self.other = board.other_agent()
        failing = pick([{}, {"on_failure": "In progress"}, {"on_failure": "Review"}])
        shell = AgentProfile.objects.get(pk=SHELL)
        board.set_step("Test", shell, prompt="make test", is_test=True, on_done="Review", **failing)
        board.set_step("In progress", board.agent, prompt="Do it", on_done="Test", max_running=pick([None, 1]))
        self.tasks = [board.task(f"Task {number}") for number in range(5)]

    def sessions(self, **fields):
        return [LocalSession(self.board, each) for each in Session.objects.filter(**fields).order_by("started_at")]

    def person_acts(self):
        task, other = self.random.sample(self.tasks, 2)
        session = self.random.choice(self.sessions(task=task) or [self.board.session(task.pk)])
        later = (timezone.now() + timedelta(hours=1)).isoformat()
        self.random.choice(
            [
                *[lambda: session.add("More")] * 3,
                *[lambda: self.board.move(task, self.random.choice(STEPS))] * 3,
                *[lambda: set_waits(task, [other.pk])] * 2,
                lambda: session.do("stop"),
                lambda: session.do("auto_run.set", enabled=self.random.random() < 0.5),
                lambda: session.do("resume_at", at=later),
                lambda: self.board.session(task.pk, self.other),
                lambda: (archive_task if self.random.random() < 0.5 else unarchive_task)(task.pk),
            ]
        )()

    def runner_acts(self):
        for session in self.random.sample(busy := self.sessions(turns__closed_at=None, turns__isnull=False), len(busy)):
            ending = self.random.choice(["send", "completed", "completed", "failed", LIMIT, PASSING_FAULT, "no start"])
            if (
                ending == "no start"
                and not Turn.objects.get(session=session.identity.session_id, closed_at=None).sent_at
            ):
                with locked_queue(session.identity) as queue:
                    fail_to_start(queue, session.generation(), "No such program")
            elif session.send() and ending in (LIMIT, PASSING_FAULT):
                with locked_queue(session.identity) as queue:
                    finish_turn(queue, session.generation(), Turn.Outcome.FAILED, "Later", retryable=ending)
            elif ending in ("completed", "failed"):
                session.finish(ending, reason="Broken" * (ending == "failed"))

    def restart(self):
        for session in self.sessions(turns__closed_at=None, turns__isnull=False):
            session.restart()

    def loops_run(self):
        sweep_moves(), run_round(), run_due_timers()

    def kill(self):
        """The process dies before its transaction commits, and another starts."""
        with contextlib.suppress(Killed), transaction.atomic():
            self.random.choice([self.person_acts, self.runner_acts])()
            raise Killed
        self.restart()

    def happen(self, count):
        events = [self.person_acts, self.runner_acts, self.loops_run, self.restart, self.kill]
        for event in self.random.choices(events, [12, 5, 2, 1, 1], k=count):
            with contextlib.suppress(Refusal):
                event()

    def pass_alone(self):
        """Let every timer end and every turn complete, with no person acting, until nothing moves."""
        for _ in range(100):
            past = timezone.now() - timedelta(seconds=1)
            Limit.objects.update(until=past)
            timers = QueueState.objects.filter(resume_at__isnull=False).update(resume_at=past)
            self.loops_run(), self.loops_run()
            busy = self.sessions(turns__closed_at=None, turns__isnull=False)
            for session in busy:
                if session.send():
                    session.finish()
            if not (busy or timers):
                return
        pytest.fail("The tasks never came to rest")

    def statuses(self):
        return statuses_of([task.pk for task in self.tasks])


class ReviewedNight(Night):
    """A reviewer follows the test, and people ask for more. Made-up states stand for the files."""

    def __init__(self, board, seed):
        super().__init__(board, seed)
        back = self.random.choice([{}, {"on_failure": "In progress"}])
        board.set_step("Judge", self.other, reviews=True, on_done="Review", **back)
        board.set_step("Test", board.step("Test").agent, on_done="Judge")
        for task in self.tasks:
            board.session(task.pk), write_diff_status(task.pk, state="first", file_count=1), board.move(task, "Judge")

    def person_acts(self):
        task = self.random.choice(self.tasks)
        self.random.choice(
            [
                *[super().person_acts] * 3,
                lambda: self.board.move(task, "Judge"),
                lambda: requests.ask_for_review(task.pk, self.board.user, self.other),
                lambda: write_diff_status(task.pk, state=str(self.random.random())),
            ]
        )()

    def runner_acts(self):
        for review in Review.objects.filter(verdict="").exclude(session__state="idle"):
            verdict = self.random.choice(["", *Review.Verdict.values])
            review.write(state=diff_status_of(review.task).state, proposed=verdict)
        judged = list(Task.objects.filter(step__name="Judge").values_list("pk", flat=True))
        super().runner_acts()
        for task in Task.objects.filter(pk__in=judged, step__name="Review"):
            if task.step_changes.last().moved_by == "workflow":
                review = task.reviews.last()
                assert (review.verdict, review.state) == ("approve", diff_status_of(task).state)


def has_unfinished_work(task):
    """By the rows alone. A person who has put a task in a step for done tasks has said that it is finished."""
    if task.archived_at or task.step.is_done:
        return False
    return Entry.objects.filter(session__task=task, state="waiting").exists() or (
        Turn.objects.filter(task=task, sent_at__isnull=False).exists()
    )


def is_seen(task_id, statuses):
    """Say whether a person is shown this task, or one that it waits for."""
    state = statuses[task_id].state
    awaited = Wait.objects.filter(task=task_id, is_met=False, other__isnull=False).values_list("other", flat=True)
    return state in ("needs_you", "ready") or (state == "waiting" and any(is_seen(key, statuses) for key in awaited))


@pytest.mark.parametrize(
    ("kind", "seed"), [*((Night, seed) for seed in [*range(9), 48]), *((ReviewedNight, seed) for seed in range(3))]
)
def test_unfinished_work_goes_on_or_is_shown_to_a_person(board, monkeypatch, kind, seed):
    monkeypatch.setattr(requests, "has_worktree", lambda task: True)
    night = kind(board, seed)
    for _ in range(2):
        night.happen(15)
        before, turns = night.statuses(), list(Turn.objects.values_list("pk", flat=True))
        night.pass_alone()
        after = night.statuses()
        for task in Task.objects.select_related("step"):
            story = (task.title, before[task.pk], after[task.pk])
            assert after[task.pk].state != "working", story
            if has_unfinished_work(task) or after[task.pk].state == "waiting":
                assert is_seen(task.pk, after), story
            # The other way round: what was said to be at rest has not gone on by itself.
            # Of an author and a reviewer, one may go on while the other's paused prompts need a person.
            is_half_paused = before[task.pk].cause == "paused" and task.reviews.exists()
            if before[task.pk].state not in ("working", "waiting") and not is_half_paused:
                assert not Turn.objects.filter(task=task).exclude(pk__in=turns).exists(), story
            if task.step.reviews and after[task.pk].state == "ready":
                assert task.reviews.last().verdict == "approve", story
            sent = Turn.objects.filter(task=task, session__role="author", sent_at__gte=task.entered_at)
            last = sent.order_by("pk").last()
            if last and last.outcome != "completed" and not last.session.is_shell and not task.archived_at:
                assert after[task.pk].state in ("needs_you", "waiting"), story
