"""A task's test steps, and running them again because a person asked or changed the files."""

from datetime import datetime, timedelta

from django.db.models import Min
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.errors import Conflict
from kandev.core.rounds import failing_alone
from kandev_queue.prompts import WORKFLOW, Sender
from kandev_queue.queues import Queues, locked_queues
from kandev_tasks.loop_limit import reset_loop_limit
from kandev_tasks.models import Step, Task
from kandev_tasks.resumption import resume_task
from kandev_workflow.landings import landing_of
from kandev_workflow.sessions import active_task
from kandev_workflow.transitions import Move, apply_move
from kandev_worktrees.diff_status import diff_status_of
from kandev_worktrees.models import DiffStatus
from kandev_worktrees.sentences import AGENT_WORKING

# A person often saves or discards several files in a row, or takes a discard back, which a running test would refuse.
QUIET = timedelta(seconds=10)


def steps_that_test(task: Task) -> list[Step]:
    """List the test steps that lead to one another, in order: those that last tested the task, or the board's first."""
    tests = {step.pk: step for step in Step.objects.filter(workspace=task.workspace_id, is_test=True)}
    if not tests:
        return []
    chain = [tests.get(diff_status_of(task).test_step_id or "") or next(iter(tests.values()))]
    while (after := tests.get(chain[-1].on_done_id or "")) and after not in chain:
        chain.append(after)
    while before := next((step for step in tests.values() if step.on_done_id == chain[0].pk), None):
        if before in chain:
            break
        chain.insert(0, before)
    return chain


def has_passed(diff: DiffStatus, tests: list[Step]) -> bool:
    """Say whether each of these steps passed on the files as they were just measured."""
    earlier = all(diff.passed_states.get(step.pk) == diff.state for step in tests[:-1])
    return earlier and diff.has_passed and diff.test_step_id == tests[-1].pk


def run_tests(task_id: str, sender: Sender) -> Step:
    """Move the task to its test step, and return that. A second press while the tests run does nothing."""
    with locked_queues(tasks=[task_id]) as queues:
        task = active_task(queues, task_id)
        tests, current = steps_that_test(task), queues.current(task)
        if not tests:
            raise Conflict(_("This board has no test step. Add one under Edit steps."))
        is_scripted = current is not None and current.session.agent_id == task.step.agent_id
        if task.step in tests and current and is_scripted and (not current.is_idle or current.has_work):
            return task.step
        if queues.busy(task):
            raise Conflict(AGENT_WORKING)
        if landing_of(task):
            raise Conflict(_("The task is in the merge line, which tests it when its turn comes."))
        resume_task(task)
        apply_move(queues, task, Move(tests[0], sender, runs_step=True))
        return tests[0]


def retest_edited() -> None:
    """Test the tasks again whose files a person has changed since their test."""
    due = DiffStatus.objects.filter(edited_at__lte=timezone.now() - QUIET)
    for task_id in list(due.values_list("task", flat=True)):
        with failing_alone("retest"), locked_queues(tasks=[task_id]) as queues:
            # Another runner may have been here first.
            for task in queues.locks.tasks.values() if due.filter(task=task_id).update(edited_at=None) else ():
                _retest(queues, task)


def next_retest(after: datetime) -> datetime | None:
    edited = DiffStatus.objects.filter(edited_at__gt=after - QUIET)
    first: datetime | None = edited.aggregate(first=Min("edited_at"))["first"]
    return first and first + QUIET


def _retest(queues: Queues, task: Task) -> None:
    diff, tests, current = diff_status_of(task), steps_that_test(task), queues.current(task)
    # The end of a turn makes its own move, and an undo that is under way will ask again.
    is_occupied = queues.busy(task) or (current and current.tail()) or task.files_locked_for or landing_of(task)
    if is_occupied or task.archived_at or diff.verdict != diff.Verdict.CHANGED or not diff.file_count:
        return
    if tests and tests[-1].retests and _follows(task.step, tests[-1]):
        reset_loop_limit(task, answers_plan=False)
        apply_move(queues, task, Move(tests[0], WORKFLOW))


def _follows(step: Step, test: Step) -> bool:
    """Say whether this is the test step, or one that a task comes to by passing it, and the task is not done."""
    later = [test]
    while later[-1].on_done and later[-1].on_done not in later:
        later.append(later[-1].on_done)
    return step in later and not step.is_done
