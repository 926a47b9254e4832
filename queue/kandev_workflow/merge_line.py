"""The merge line. One task at a time takes in its base, is tested on the result, and is merged.

Claim: the first waiting row becomes `merging`. Act: git runs with no queue locked. Confirm: the outcome is recorded
if the row still has its token. Acting starts from what the files and the base are now, so after a kill it is just
done again. While its test runs, the row is `testing` and keeps the line.
"""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from django.db import DatabaseError
from django.db.models import Exists, F, Min, OuterRef
from django.utils import timezone
from filelock import FileLock

from kandev.core.database import release_connection
from kandev.core.errors import Conflict, Refusal
from kandev.core.events import Event, emit
from kandev.core.rounds import failing_alone
from kandev_git.commands import GitFailed
from kandev_queue.holds import Reason, why_held
from kandev_queue.models import Entry, Turn
from kandev_queue.prompts import WORKFLOW, Prompt
from kandev_queue.queues import Queues, locked_queues
from kandev_tasks.attempt_landings import require_may_land
from kandev_tasks.loop_limit import count_automatic_move
from kandev_tasks.models import Step, Task
from kandev_workflow import sentences
from kandev_workflow.attempts.kept_attempt import keep_merged_attempts
from kandev_workflow.dependencies import AT_WORK
from kandev_workflow.landings import Stage, announce_line, is_due, leave_line, lined_up
from kandev_workflow.line_comments import conflict_prompt
from kandev_workflow.models import Landing
from kandev_workflow.moves import try_move
from kandev_workflow.retests import has_passed, steps_that_test
from kandev_workflow.risky_files import refuse_risky_files
from kandev_workflow.sessions import author_queue, switch_to
from kandev_workflow.transitions import Move, apply_move, switch_back_to_agent
from kandev_workflow.turn_end import notify_if_idle
from kandev_worktrees.checkpoints.base_update import update_to_land
from kandev_worktrees.diff_status import diff_status_of, measure_and_save_diff
from kandev_worktrees.hooks import HookRefused
from kandev_worktrees.lock_paths import lock_path
from kandev_worktrees.lookups import worktrees_of
from kandev_worktrees.merges import BaseMoved, ChangesMoved, HookChangedFiles, MergeConflict, merge_task
from kandev_worktrees.models import DiffStatus
from kandev_worktrees.sentences import AGENT_WORKING, FILES_LOCKED
from kandev_worktrees.unmerged_work import find_work

logger = logging.getLogger(__name__)

# Records an outcome on the locked task.
Confirm = Callable[[Queues, Task, Landing], None]
# Of failed looks, and of tests that were cut off, on one base.
MOST_TRIES = 5
RETRY_SECONDS = 2
WATCH_TEST = timedelta(seconds=10)
# Puts the line's test ahead of those that wait for room in the test step.
FIRST_RANK = -(2**30)
# A test that waits for one of these would keep the line until a person came.
STALLS = (Reason.HELD, Reason.PAUSED, Reason.AUTO_RUN_OFF, Reason.OTHER_TASKS)

_prompts = Entry.objects.filter(session__task=OuterRef("pk"), session__is_current=True, state=Entry.State.WAITING)
FREE_TO_LAND = Task.objects.filter(~AT_WORK, ~Exists(_prompts), archived_at=None, files_locked_for="", held_for="")


def advance_lines() -> None:
    """Take each line as far as it can go now."""
    for line in set(lined_up().values_list("line", flat=True)):
        release_connection()
        # Two runners would both act on the claimed row. A crash frees the lock.
        with failing_alone("merge line"), FileLock(lock_path(f"line-{line}")):
            while landing := _claim(line):
                _confirm(landing, _act(landing))


def next_retry(after: datetime) -> datetime | None:
    """Return when a line next needs a round that nothing will announce."""
    soonest: datetime | None = lined_up().filter(retry_at__gt=after).aggregate(first=Min("retry_at"))["first"]
    # A test that cannot start ends no turn.
    return soonest or (after + WATCH_TEST if lined_up().filter(stage=Stage.TESTING).exists() else None)


def _claim(line: str) -> Landing | None:
    """Return the row to act on, or None while the line waits for a test or has no task at rest."""
    rows = lined_up().filter(line=line).select_related("task__workspace", "approved_by")
    # Before an attempt that has lost takes the winner's work in, and is sent to resolve the conflicts.
    keep_merged_attempts()
    _settle_waiting(line)
    while first := (rows.exclude(stage=Stage.WAITING) | rows.filter(task__in=FREE_TO_LAND)).first():
        with locked_queues(tasks=[first.task_id]) as queues:
            landing = rows.filter(token=first.token).first()
            if landing is None:
                continue
            task = queues.task(landing.task_id)
            if landing.stage == Stage.TESTING and _free_line_if_stalled(queues, task, landing):
                continue
            if not (is_due(landing) and FREE_TO_LAND.filter(pk=task.pk).exists()):
                if landing.stage == Stage.TESTING or task.files_locked_for or not is_due(landing):
                    return None
                _wait_again(queues, task, landing)
                continue
            landing.write(stage=Stage.MERGING, retry_at=None)
            announce_line(task)
            return landing
    return None


def _settle_waiting(line: str) -> None:
    """Drop the rows whose files have changed or whose approver has left, and note the files of those new in line."""
    rows = lined_up().filter(line=line)
    lapsed = rows.exclude(approved_by=None).exclude(task__workspace__members=F("approved_by"))
    for landing in [*lapsed, *rows.filter(task__archived_at__isnull=False)]:
        _confirm(landing, _drop, even_if_busy=True)
    waiting = rows.filter(stage=Stage.WAITING, task__files_locked_for="")
    for landing in waiting.annotate(state=F("task__diff_status__state")):
        if landing.states and landing.state and landing.state not in landing.states:
            _confirm(landing, _drop_changed, even_if_busy=True)
        elif not landing.states and landing.state and FREE_TO_LAND.filter(pk=landing.task_id).exists():
            with failing_alone("merge line"):
                # A task with nothing to merge need not wait for its turn.
                if not (_measure_and_save(landing).file_count or find_work(worktrees_of(landing.task_id))):
                    _confirm(landing, record_landing)


def _free_line_if_stalled(queues: Queues, task: Task, landing: Landing) -> bool:
    """Free the line if its test was stopped or cannot start, or the task is held or has a prompt. Say whether so."""
    current, author = queues.current(task), author_queue(queues, task)
    if queues.busy(task) or current is None:
        return False
    last = Turn.objects.filter(task=task, sent_at__gte=task.entered_at).order_by("pk").last()
    if current.tail():
        hold = why_held(current)
        if hold is None or hold.reason not in STALLS:
            return False
        _stop(sentences.TEST_CANNOT_START % hold.reason.label, queues, task, landing)
    elif last and last.outcome == Turn.Outcome.STOPPED:
        leave_line(task, Stage.WITHDRAWN)
        return_card(queues, task, landing)
    elif task.held_for or (author and author is not current and author.has_work):
        _wait_again(queues, task, landing)
    else:
        return False
    return True


# Acting


def _act(landing: Landing) -> Confirm:
    """Do the next piece of git's work, and return what records its outcome."""
    try:
        try:
            return _merge_or_test(landing)
        except HookChangedFiles:
            # The repository's own formatter is no new work, but its result is tested.
            landing.write(states=[*landing.states, _measure_and_save(landing).state])
            return partial(_retry, str(HookChangedFiles.message), 0)
        except MergeConflict as conflict:
            return partial(_send_to_agent, conflict_prompt(landing.task), str(conflict))
    except HookRefused as refusal:
        return partial(_send_to_agent, str(refusal), str(refusal))
    except ChangesMoved:
        return _drop_changed
    except BaseMoved as moved:
        return partial(_retry, str(moved), 0)
    except (GitFailed, OSError) as error:
        return partial(_retry, str(error), RETRY_SECONDS)
    except Refusal as refusal:
        return _wait_again if refusal.message in (AGENT_WORKING, FILES_LOCKED) else partial(_stop, str(refusal.message))
    except DatabaseError:
        raise
    except Exception:
        # One task's fault must not keep the line for good.
        logger.exception("Will try this task again", extra={"operation": "merge line"})
        return partial(_retry, str(sentences.NOT_MERGED), RETRY_SECONDS)


def _merge_or_test(landing: Landing) -> Confirm:
    task = landing.task
    # Changed files are work, which saves reading them twice.
    is_on_disk = {each.is_on_disk for each in worktrees_of(task.pk)} == {True}
    seen = _measure_and_save(landing) if is_on_disk and diff_status_of(task).file_count else None
    if not ((seen and seen.file_count) or find_work(worktrees_of(task.pk))):
        return record_landing
    require_may_land(task)
    diff, tests = seen or _measure_and_save(landing), steps_that_test(task)
    if diff.state not in landing.states:
        raise ChangesMoved
    if not (tests or landing.approved_by):
        raise Conflict(sentences.NOT_TESTED % diff.Verdict.UNTESTED.label)
    if not landing.diff_was_seen:
        refuse_risky_files(task)
    if diff.behind and diff.base_key != landing.base_commit:
        _reset_tries_for_new_base(landing, diff.base_key)
    if tests and _take_in_base(landing, diff.state):
        diff = _measure_and_save(landing)
        if diff.state not in landing.states:
            raise ChangesMoved
    if tests and not has_passed(diff, tests):
        return partial(_start_test, tests[0])
    options = {"up_to_date": bool(tests), "squash": landing.squash}
    merge_task(task, landing.approved_by, landing.message, diff.state, guard=partial(_require, landing), **options)
    return record_landing


def _measure_and_save(landing: Landing) -> DiffStatus:
    """Measure the task's files. Those of a task that a move put in line are the ones to land."""
    diff = measure_and_save_diff(landing.task)
    if not landing.states:
        landing.write(states=[diff.state])
    return diff


def _reset_tries_for_new_base(landing: Landing, base_commit: str) -> None:
    """Start the loop limit's count again, since what follows is another task's doing."""
    with locked_queues(tasks=[landing.task_id]):
        Task.objects.filter(pk=landing.task_id).update(automatic_moves={})
        landing.write(base_commit=base_commit, tries=0)


def _take_in_base(landing: Landing, state: str) -> bool:
    def accept(updated: str) -> None:
        landing.write(states=[*landing.states, updated])

    return update_to_land(landing.task, landing.approved_by, state, landing.message, accept)


def _require(landing: Landing, task: Task) -> None:
    """Refuse to merge a task that was withdrawn, moved or archived while this waited for the repository."""
    if task.archived_at or task.held_for or not Landing.objects.filter(token=landing.token).exists():
        raise ChangesMoved


# Confirming


def _confirm(landing: Landing, record: Confirm, *, even_if_busy: bool = False) -> None:
    with locked_queues(tasks=[landing.task_id]) as queues:
        # A person may have withdrawn it, or approved it anew, while git ran.
        if now := Landing.objects.filter(token=landing.token).first():
            task = queues.task(now.task_id)
            # A prompt has started meanwhile, and no move may cut into its turn.
            (_wait_again if queues.busy(task) and not even_if_busy else record)(queues, task, now)
            announce_line(task)


def record_landing(queues: Queues, task: Task, landing: Landing) -> None:
    """Take a task whose work is in its base out of line, and move its card on."""
    landing.delete()
    step = landing.step
    if step and step != task.step and (step.is_done or not step.on_done):
        apply_move(queues, task, Move(step, WORKFLOW, runs_step=step.is_done, has_landed=True))
    elif step is None:
        return_card(queues, task, landing)
    current = queues.current(task)
    if step and step.merges_on_entry and step.on_done and not (step.is_done and current and current.tail()):
        try_move(queues, task, Move(step.on_done, WORKFLOW))
    announce_line(task)
    notify_if_idle(queues, task)


def return_card(queues: Queues, task: Task, landing: Landing) -> None:
    """Put the card back in the step from which the line took it to be tested."""
    if landing.origin and task.step.is_test and task.step != landing.origin:
        apply_move(queues, task, Move(landing.origin, WORKFLOW, runs_step=False))
    switch_back_to_agent(queues, task)


def _start_test(step: Step, queues: Queues, task: Task, landing: Landing) -> None:
    if landing.tries >= MOST_TRIES:
        _stop(str(sentences.TEST_GAVE_NO_RESULT), queues, task, landing)
        return
    origin = landing.origin if task.step.is_test or task.step.is_done else task.step
    landing.write(stage=Stage.TESTING, origin=origin, tries=landing.tries + 1)
    apply_move(queues, task, Move(step, WORKFLOW))
    task.write(rank=FIRST_RANK)


def _wait_again(queues: Queues, task: Task, landing: Landing) -> None:
    """Let the next task go first, since this one is held or has a prompt to run. It keeps its place."""
    landing.write(stage=Stage.WAITING, retry_at=None)
    if not queues.busy(task):
        return_card(queues, task, landing)


def _retry(cause: str, seconds: int, queues: Queues, task: Task, landing: Landing) -> None:
    if landing.tries >= MOST_TRIES:
        _stop(cause, queues, task, landing)
    else:
        landing.write(tries=landing.tries + 1, retry_at=timezone.now() + timedelta(seconds=seconds * 2**landing.tries))


def _send_to_agent(prompt: str, cause: str, queues: Queues, task: Task, landing: Landing) -> None:
    tests, author = steps_that_test(task), author_queue(queues, task)
    step = tests[-1].on_failure if tests else None
    if not (step or author):
        _stop(cause, queues, task, landing)
        return
    leave_line(task, Stage.RETURNED)
    if step:
        try_move(queues, task, Move(step, WORKFLOW, failure=prompt))
    elif author and count_automatic_move(task, task.step):
        return_card(queues, task, landing)
        switch_to(author)
        author.insert(Prompt(WORKFLOW, prompt))
    notify_if_idle(queues, task)


def _stop(cause: str, queues: Queues, task: Task, landing: Landing) -> None:
    """Take the task out of line, and call for a person."""
    leave_line(task, Stage.RETURNED)
    return_card(queues, task, landing)
    task.write(attention=Task.Attention.NOT_MERGED)
    emit(Event.STUCK, task, sentences.NOT_MERGED)
    _record_notice(queues, task, "error", cause)


def _drop(queues: Queues, task: Task, landing: Landing) -> None:
    leave_line(task)
    if not (queues.busy(task) or task.archived_at):
        return_card(queues, task, landing)


def _drop_changed(queues: Queues, task: Task, landing: Landing) -> None:
    _drop(queues, task, landing)
    _record_notice(queues, task, "info", str(sentences.LEFT_LINE_CHANGED))
    # A retest that fell due while it was in line was passed over.
    DiffStatus.objects.filter(task=task).update(edited_at=timezone.now())


def _record_notice(queues: Queues, task: Task, status: str, text: str) -> None:
    if queue := queues.current(task):
        queue.record_notice(text, status)
