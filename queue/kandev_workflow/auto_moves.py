"""The move that a step makes by itself when a turn has ended. Each function takes a locked queue."""

from django.db.models import Q

from kandev.core.events import Event, tell
from kandev_queue.models import Turn
from kandev_queue.prompts import WORKFLOW
from kandev_queue.queues import Queue
from kandev_sessions.models import Message
from kandev_tasks.models import Step, Task
from kandev_workflow.sessions import conversation
from kandev_workflow.transitions import Move
from kandev_worktrees.models import DiffStatus


def own_move(queue: Queue, outcome: Turn.Outcome, failure: str) -> Move | None:
    if not queue.session.is_author:
        return None
    return _steps_move(queue, outcome, failure) or _retest(queue, outcome)


def _steps_move(queue: Queue, outcome: Turn.Outcome, failure: str) -> Move | None:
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
    if outcome == Turn.Outcome.COMPLETED and (after := _step_after(queue.task)) and not queue.waiting.exists():
        return None if stays_for_lack_of_changes(queue) else Move(after, WORKFLOW)
    return None


def _step_after(task: Task) -> Step | None:
    if not task.merge_due:
        return task.step.on_done
    if task.step.merges_on_entry:
        # The merge comes first, and then makes the move.
        return None
    return task.merging_step or task.step.on_done


def _retest(queue: Queue, outcome: Turn.Outcome) -> Move | None:
    """A step that has a next one leads there when its own work is done."""
    is_done = outcome == Turn.Outcome.COMPLETED and not queue.task.step.on_done_id and not queue.waiting.exists()
    step = step_to_retest(queue) if is_done else None
    return Move(step, WORKFLOW) if step else None


def works_on_step(queue: Queue) -> bool:
    """A chat during a test step says nothing about it. Nor does a command during an agent's, or an agent that left."""
    agent = queue.task.step.agent
    if agent is None:
        return queue.session.is_current
    if agent.abilities.converses:
        return queue is conversation(queue.queues, queue.task)
    return queue.session.is_author and queue.session.agent_id == agent.pk


def _answers_failure(queue: Queue) -> bool:
    """A failed test kept the task in its step, and the agent has now done what a person told it about that."""
    step, siblings = queue.task.step, queue.queues.of(queue.task)
    converses = queue.session.abilities.converses
    if not (step.abilities.gives_verdicts and (step.on_failure_id or step.retests) and converses):
        return False
    results = [_script_result(each) for each in siblings if each.session.agent_id == step.agent_id]
    return Turn.Outcome.FAILED in results and not queue.waiting.exists()


def _script_result(queue: Queue) -> str:
    """How the step's own script last ended, or "" if it has yet to run."""
    own = Q(sender=WORKFLOW.name) | Q(text=queue.task.step.prompt)
    runs = queue.session.messages.filter(own, kind=Message.Kind.PROMPT, created_at__gte=queue.task.entered_at)
    return runs.values_list("status", flat=True).last() or ""


def record_test(queue: Queue, generation: int, outcome: Turn.Outcome) -> None:
    """For the session that works on the step. A command that a person typed there is no test."""
    step = queue.task.step
    if not step.is_test or outcome not in (Turn.Outcome.COMPLETED, Turn.Outcome.FAILED):
        return
    prompts = queue.session.messages.filter(kind=Message.Kind.PROMPT, turn_generation=generation)
    if step.prompt.strip() and not prompts.filter(Q(sender=WORKFLOW.name) | Q(text=step.prompt)).exists():
        return
    review, _new = DiffStatus.objects.get_or_create(task=queue.task)
    review.test_passed, review.test_state, review.test_step = outcome == Turn.Outcome.COMPLETED, review.state, step
    review.save(update_fields=["test_passed", "test_state", "test_step"])


def stays_for_lack_of_changes(queue: Queue) -> bool:
    """If so, it also asks for a person."""
    task = queue.task
    review = task.step.requires_changes and _known(task)
    stays = bool(review and review.state == review.entered_state)
    if stays or task.attention == Task.Attention.NO_CHANGES:
        task.attention = Task.Attention.NO_CHANGES if stays else ""
        task.save(update_fields=["attention"])
    if stays:
        tell(Event.PAUSED, task, Task.Attention.NO_CHANGES.label)
    return stays


def step_to_retest(queue: Queue) -> Step | None:
    """The test step, if the files have changed in this step and are not those that it last saw."""
    review = _known(queue.task)
    if review is None or review.state in (review.entered_state, review.test_state):
        return None
    step = review.test_step
    return step if step and step.is_test and step.retests and step != queue.task.step else None


def _known(task: Task) -> DiffStatus | None:
    """None outside git, and where git could not be asked."""
    return DiffStatus.objects.filter(task=task, entered_generation=task.transition_generation).exclude(state="").first()
