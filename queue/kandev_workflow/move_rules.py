"""When does a task move?

1. A person or an agent asks (`moves.request_move`). The task moves at once or, during a sent turn, when that turn
   ends. A move that was asked for takes the place of the step's own.
2. A turn ends and no move was asked for. `decide_move`, below, decides:
   - the turn completed and no prompt waits: to the step's `on_done`, unless the step requires changes and got none;
   - a test passed on files that an earlier test step has not seen: back to that step;
   - the turn failed: to the step's `on_failure`;
   - the agent has answered a failed test that kept the task in its step: into that step again;
   - files changed in a step with no `on_done`: back to the test step, if that one retests;
   - in a step that reviews, the verdict decides in place of all these (`review_moves`).
3. The merge line (`merge_line`) has it tested, sends it to be mended, or has merged it.
4. A person has asked for the tests, or changed tested files (`retests`).
5. It has been pushed, has to be tested again first, or its pull request was merged (`kandev_forges.follow_ups`).

A turn makes no move of the second kind if it was stopped, interrupted, retried or handed over, or while a plan waits
for approval (`turn_end`). The loop limit may stop any move that is not a person's (`moves.try_move`).
`transitions.apply_move` makes every move. Each function here takes a locked queue.
"""

from itertools import takewhile

from django.db.models import Q

from kandev.core.events import Event, emit
from kandev_queue.models import Turn
from kandev_queue.prompts import WORKFLOW
from kandev_queue.session_queue import Queue
from kandev_sessions.models import Message
from kandev_tasks.models import Step, Task
from kandev_workflow.landings import Stage, landing_of
from kandev_workflow.retests import steps_that_test
from kandev_workflow.review_moves import move_by_verdict
from kandev_workflow.sessions import author_queue
from kandev_workflow.transitions import Move
from kandev_worktrees.diff_status import diff_status_of
from kandev_worktrees.models import DiffStatus


def decide_move(queue: Queue, outcome: Turn.Outcome, failure: str) -> Move | None:
    """Return the move that follows this turn, if there is one. Flag a task that stays because no file changed."""
    if queue.task.step.reviews:
        has_ended = outcome == Turn.Outcome.COMPLETED and not queue.has_work
        return move_by_verdict(queue, step_to_retest(queue)) if has_ended else None
    if not queue.session.is_author:
        return None
    return _steps_move(queue, outcome, failure) or _retest(queue, outcome)


def _steps_move(queue: Queue, outcome: Turn.Outcome, failure: str) -> Move | None:
    """Follow the step's `on_done` or `on_failure`, or run its failed test again."""
    step = queue.task.step
    if not works_on_step(queue):
        return Move(step, WORKFLOW) if outcome == Turn.Outcome.COMPLETED and _answers_failure(queue) else None
    if (
        step.abilities.gives_verdicts
        and step.prompt.strip()
        and outcome in (Turn.Outcome.COMPLETED, Turn.Outcome.FAILED)
    ):
        # A person's `ls` is no test result, and their typing mistake does not undo one.
        result = _script_result(queue)
        if result not in (outcome, Turn.Outcome.COMPLETED):
            return None
        outcome = Turn.Outcome(result)
    if outcome == Turn.Outcome.FAILED and step.on_failure:
        return Move(step.on_failure, WORKFLOW, failure=failure)
    if outcome != Turn.Outcome.COMPLETED or queue.head():
        return None
    if step.is_test and (earlier := _outdated_test_step(queue.task)):
        return Move(earlier, WORKFLOW)
    after = _step_after(queue.task)
    return Move(after, WORKFLOW) if after and not flag_if_unchanged(queue) else None


def _outdated_test_step(task: Task) -> Step | None:
    """Return an earlier test step whose last pass was on other files than the present ones."""
    diff = diff_status_of(task)
    if not diff.has_passed or len(diff.passed_states) < 2:
        return None
    earlier = takewhile(lambda step: step != task.step, steps_that_test(task))
    return next((step for step in earlier if diff.passed_states.get(step.pk) not in (None, "", diff.state)), None)


def _retest(queue: Queue, outcome: Turn.Outcome) -> Move | None:
    """Send changed files back to the test step. A step with an `on_done` gets there by its own links."""
    here = queue.task.step
    if outcome != Turn.Outcome.COMPLETED or queue.head():
        return None
    if here.is_test and here.retests and queue.session.abilities.converses and not works_on_step(queue):
        # It has passed, and stayed here for the merge line.
        is_stale = diff_status_of(queue.task).verdict == DiffStatus.Verdict.CHANGED
        return Move(here, WORKFLOW) if is_stale else None
    step = step_to_retest(queue) if here.merges_on_entry or here.opens_pull_request or not here.on_done_id else None
    return Move(step, WORKFLOW) if step else None


def works_on_step(queue: Queue) -> bool:
    """Say whether this session's turns count as the step's work.

    A chat during a test step does not. Nor does a Shell command during an agent's step, or an agent that was replaced.
    """
    agent = queue.task.step.agent
    if agent is None:
        return queue.session.is_current
    if agent.abilities.converses:
        return queue is author_queue(queue.queues, queue.task)
    return queue.session.is_author and queue.session.agent_id == agent.pk


def _step_after(task: Task) -> Step | None:
    """Return the step that follows a completed turn, unless the next move is the merge line's or follows a push."""
    step, after = task.step, task.step.on_done
    if after is None or step.opens_pull_request or (step.merges_on_entry and not step.is_done):
        return None
    landing = landing_of(task) if step.is_test and not after.is_test else None
    return None if landing and landing.stage == Stage.TESTING else after


def flag_if_unchanged(queue: Queue) -> bool:
    """Flag the task for a person if its step requires changes and no file has changed. Return whether it stays."""
    task = queue.task
    diff = task.step.requires_changes and _diff_status(task)
    stays = bool(diff and diff.state == diff.entered_state)
    if stays or task.attention == Task.Attention.NO_CHANGES:
        task.write(attention=Task.Attention.NO_CHANGES if stays else "")
    if stays:
        emit(Event.PAUSED, task, Task.Attention.NO_CHANGES.label)
    return stays


def _answers_failure(queue: Queue) -> bool:
    """Say whether the agent has just run a person's last prompt about a test that failed in this step."""
    step, siblings = queue.task.step, queue.queues.of(queue.task)
    converses = queue.session.abilities.converses
    if not (step.abilities.gives_verdicts and (step.on_failure_id or step.retests) and converses):
        return False
    results = [_script_result(each) for each in siblings if each.session.agent_id == step.agent_id]
    return Turn.Outcome.FAILED in results and not queue.head()


def _script_result(queue: Queue) -> str:
    """Return how the step's own script last ended, or "" if it has yet to run."""
    own = Q(sender=WORKFLOW.name) | Q(text=queue.task.step.prompt)
    runs = queue.session.messages.filter(own, kind=Message.Kind.PROMPT, created_at__gte=queue.task.entered_at)
    return runs.values_list("status", flat=True).last() or ""


def step_to_retest(queue: Queue) -> Step | None:
    """Return the first test step, if the files have changed in this step and differ from those last tested."""
    diff = _diff_status(queue.task)
    if diff is None or diff.state in (diff.entered_state, diff.test_state):
        return None
    step = diff.test_step
    is_due = step and step.is_test and step.retests and step != queue.task.step
    return steps_that_test(queue.task)[0] if is_due else None


def _diff_status(task: Task) -> DiffStatus | None:
    """Return the task's diff status in this step. It is None outside git, and after git failed."""
    return DiffStatus.objects.filter(task=task, entered_generation=task.transition_generation).exclude(state="").first()
