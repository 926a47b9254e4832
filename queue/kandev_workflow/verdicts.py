"""What a task's files mean for its moves. Each function takes a queue whose turn has just ended, under its lock."""

from django.db.models import Q

from kandev.core.events import Event, tell
from kandev_queue.models import Turn
from kandev_queue.prompts import WORKFLOW
from kandev_queue.queues import Queue
from kandev_sessions.models import Message
from kandev_tasks.models import Step, Task
from kandev_workflow.models import Review


def record_test(queue: Queue, generation: int, outcome: Turn.Outcome) -> None:
    """For the session that works on the step. A command that a person typed there is no test."""
    step = queue.task.step
    if not step.is_test or outcome not in (Turn.Outcome.COMPLETED, Turn.Outcome.FAILED):
        return
    prompts = queue.session.messages.filter(kind=Message.Kind.PROMPT, turn_generation=generation)
    if step.prompt.strip() and not prompts.filter(Q(sender=WORKFLOW.name) | Q(text=step.prompt)).exists():
        return
    review, _new = Review.objects.get_or_create(task=queue.task)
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


def _known(task: Task) -> Review | None:
    """None outside git, and where git could not be asked."""
    return Review.objects.filter(task=task, entered_generation=task.transition_generation).exclude(state="").first()
