"""Editing a workspace's steps. Each write locks the workspace's row, so two editors take turns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.utils.translation import gettext as _
from django.utils.translation import override

from kandev.core.errors import Conflict, Invalid, NotFound
from kandev.core.wakeups import announce
from kandev_queue.events import CLOCK_TOPIC, MERGE_LOOP_TOPIC
from kandev_queue.models import PendingMove
from kandev_queue.queues import locked_queues
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile, Step, Task
from kandev_tasks.workspaces import locked_workspace, workspace_topic
from kandev_workflow.transitions import drop_moves

MAX_STEPS = 30
# Each is called with the workspace's id, and may refuse. Forges are a higher app, which adds its own.
pull_request_template_listeners: list[Callable[[str], None]] = []


@contextmanager
def _editing(workspace_id: str) -> Iterator[list[Step]]:
    """Yield the steps in order under the workspace's lock, then store the order that the list has afterwards."""
    with locked_workspace(workspace_id):
        steps = list(Step.objects.filter(workspace=workspace_id))
        yield steps
        if len(steps) > MAX_STEPS:
            raise Invalid(_("A workspace has at most 30 steps."))
        for position, step in enumerate(steps):
            step.position = position
        Step.objects.bulk_update(steps, ["position"])
        # A step may have more room now, or count as done.
        announce(workspace_topic(workspace_id), CLOCK_TOPIC, MERGE_LOOP_TOPIC)


def save_step(workspace_id: str, step_id: str | None = None, **fields: Any) -> Step:
    """Add a step, or change one. `position` counts from 0, and the others make room."""
    with _editing(workspace_id) as steps:
        step = _find(steps, step_id) if step_id else _add(steps, workspace_id, len(steps))
        position = fields.pop("position", steps.index(step))
        for name, value in fields.items():
            setattr(step, name, value)
        _check(step, steps)
        step.save()
        steps.remove(step)
        steps.insert(min(position, len(steps)), step)
    return step


def delete_step(workspace_id: str, step_id: str) -> None:
    """Delete a step with no open tasks. Move its archived tasks to the first step, and drop pending moves into it."""
    tasks = Task.objects.filter(workspace=workspace_id)
    # With every task locked, none is on its way into the step.
    with _editing(workspace_id) as steps, locked_queues(tasks=tasks.values_list("pk", flat=True)) as queues:
        step = _find(steps, step_id)
        steps.remove(step)
        if not steps:
            raise Conflict(_("A workspace needs at least one step."))
        if step.tasks.filter(archived_at=None).exists():
            raise Conflict(_("This step still has tasks. Move or archive them first."))
        moves = PendingMove.objects.filter(to_step=step)
        for task_id in list(moves.values_list("session__task", flat=True)):
            drop_moves(queues, queues.task(task_id), moves)
        step.tasks.update(step=steps[0])
        step.delete()


def apply_template(
    workspace_id: str,
    agent: AgentProfile,
    test_command: str,
    *,
    merge: bool = False,
    pull_request: bool = False,
    reviewer: AgentProfile | None = None,
) -> None:
    """Set up Implement, Test and Review. Reuse steps of those names, and "In progress", and delete none.

    With `merge`, a task that passes goes past Review to Done, which merges it. With `pull_request`, Review
    pushes it and opens a pull request, which the forge then follows up. A `reviewer` gets a step after Test.
    """
    if merge and pull_request:
        raise Invalid(_("Choose either a merge or a pull request."))
    if not agent.abilities.converses:
        raise Invalid(_("Choose an agent other than Shell, which would run the task's description as a script."))
    with _editing(workspace_id) as steps:
        implement, test, review = template_steps(steps)
        implement = implement or _add(steps, workspace_id, 1)
        test = test or _add(steps, workspace_id, steps.index(implement) + 1)
        review = review or _add(steps, workspace_id, steps.index(test) + 1)
        implement.name, test.name, review.name = _("Implement"), test.name or _("Test"), review.name or _("Review")
        if not (implement.prompt.strip() and implement.abilities.converses):
            implement.prompt = "{{title}}\n\n{{description}}"
        implement.agent = agent
        implement.on_done_id, implement.on_failure_id = test.pk, None
        test.agent_id, test.prompt = SHELL, test_command
        test.on_done_id, test.on_failure_id = review.pk, implement.pk
        implement.requires_changes = test.is_test = test.retests = True
        review.opens_pull_request = pull_request
        for listener in pull_request_template_listeners if pull_request else ():
            listener(workspace_id)
        if merge:
            done = _named(steps, "Done") or _add(steps, workspace_id, len(steps))
            done.name, done.merges_on_entry, done.is_done = done.name or _("Done"), True, True
            done.save()
            test.on_done_id = done.pk
        if reviewer:
            judging = next((step for step in steps if step.reviews), None) or _named(steps, "Agent review")
            judging = judging or _add(steps, workspace_id, steps.index(test) + 1)
            judging.name, judging.agent, judging.reviews = judging.name or _("Agent review"), reviewer, True
            judging.on_done_id, judging.on_failure_id, test.on_done_id = test.on_done_id, implement.pk, judging.pk
            _check(judging, steps)
            judging.save()
        for step in (review, test, implement):
            _check(step, steps)
            step.save()


def template_steps(steps: list[Step]) -> tuple[Step | None, Step | None, Step | None]:
    """Return the steps that the template would reuse for Implement, Test and Review."""
    steps = [step for step in steps if not step.reviews]
    return _named(steps, "Implement", "In progress"), _named(steps, "Test"), _named(steps, "Review")


def _find(steps: list[Step], step_id: str) -> Step:
    step = next((step for step in steps if step.pk == step_id), None)
    if step is None:
        raise NotFound
    return step


def _named(steps: list[Step], *english: str) -> Step | None:
    """Find a step by one of these names in any language, since it has that of whoever made it."""
    names = [_translate(name, language) for name in english for language, _label in settings.LANGUAGES]
    return next((step for name in names for step in steps if step.is_named(name)), None)


def _translate(english: str, language: str) -> str:
    with override(language):
        return _(english)


def _add(steps: list[Step], workspace_id: str, position: int) -> Step:
    step = Step(workspace_id=workspace_id, position=position)
    steps.insert(position, step)
    return step


def _check(step: Step, steps: list[Step]) -> None:
    # Names must differ, since an agent's `move_task` picks a step by name.
    if any(other.is_named(step.name) for other in steps if other != step):
        raise Invalid(_("Another step has this name. Choose a different one."))
    if not {step.on_done_id, step.on_failure_id} <= {None, *(other.pk for other in steps)}:
        raise Invalid(_("The workspace has no such step to move to."))
    if step.merges_on_entry and step.opens_pull_request:
        raise Invalid(_("Choose either a merge or a pull request."))
    if step.reviews and not (step.agent_id and step.abilities.converses):
        raise Invalid(_("Choose a reviewer other than Shell."))
    if step.reviews and (step.is_test or step.merges_on_entry or step.opens_pull_request or step.is_done):
        raise Invalid(_("A step that reviews cannot also test, merge, open a pull request or be for done tasks."))
    if step.agent_id and not AgentProfile.objects.filter(pk=step.agent_id).exists():
        raise Invalid(_("There is no agent with this id."))
