"""Starting several attempts at once, and adding one to a task. Each repeats the first one's first prompt."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.errors import Conflict, Invalid
from kandev_queue.models import Attachment, Entry
from kandev_queue.prompts import WORKFLOW, WORKFLOW_NAME, Prompt, Sender
from kandev_queue.queues import Queues, locked_queues
from kandev_queue.session_queue import LIVE
from kandev_sessions.models import Message
from kandev_tasks.attempt_landings import IS_LANDING, MOST_ATTEMPTS, is_claimed
from kandev_tasks.models import AttemptGroup, Step, Task, Workspace
from kandev_workflow.dependencies import copy_waits
from kandev_workflow.removal import locked_attempts
from kandev_workflow.sessions import active_task, get_or_create_queue, switch_to
from kandev_workflow.task_start import Choice, begin_task, starting_step, starts_by_itself
from kandev_workflow.tasks import create_task
from kandev_worktrees.folders import makes_worktrees
from kandev_worktrees.lookups import worktrees_of
from kandev_worktrees.models import Worktree


class CannotTry(Conflict):
    code = "cannot_try"


def require_worktree_per_task(workspace: Workspace) -> None:
    """Refuse a workspace whose attempts would edit the same files. It runs git, so call it before a transaction."""
    if not makes_worktrees(workspace):
        raise CannotTry(_("For several attempts, the workspace must give each task a git worktree."))


@transaction.atomic
def begin_attempts(
    user: User,
    workspace: Workspace,
    title: str,
    prompt: str,
    choices: Sequence[Choice],
    *,
    step: Step | None = None,
    starts: bool = True,
    **options: Any,
) -> Task:
    """Create a task for each choice, and return the first. By default they begin in the step that starts an agent."""
    first, *others = map(_checked, choices)
    step = step or starting_step(workspace)
    agent = first.agent if starts and not (step and starts_by_itself(step) and step.abilities.converses) else None
    chosen = replace(first, keeps_agent=True)
    task = begin_task(user, workspace, title, prompt, agent, step=step, chosen=chosen, **options)
    for choice in others:
        add_attempt(user, task.pk, choice)
    return task


def add_attempt(user: User, task_id: str, choice: Choice) -> Task:
    """Create another attempt at this task. If one had been kept, the choice is open again."""
    chosen = replace(_checked(choice), keeps_agent=True)
    with locked_attempts(task_id) as queues:
        task = active_task(queues, task_id)
        group = _open_group(queues, task)
        prompt, asked_at = _first_prompt(user, task)
        step = _step_at(task, asked_at)
        fields: dict[str, Any] = chosen.fields | {"base_branch": task.base_branch, "attempt_group": group}
        new = create_task(task.workspace, task.title, task.description, step, automate=False, **fields)
        # Only one of them holds an issue. Without the address, its title would reach the agent unquoted.
        Task.objects.filter(pk=new.pk).update(source=task.source, holds_source=False, held_for=task.held_for)
        copy_waits(task, new)
        with locked_queues(tasks=[new.pk]) as own:
            new = own.task(new.pk)
            if prompt:
                files = [file["attachment_id"] for file in prompt.attachments]
                Attachment.objects.filter(pk__in=files).update(attempt_group=group)
                switch_to(queue := get_or_create_queue(own, new, chosen.agent))
                queue.insert(replace(prompt, model="", effort=""))
        return new


def _checked(choice: Choice) -> Choice:
    if not choice.agent.abilities.converses:
        raise Invalid(_("Choose an agent other than Shell, which would run the task's description as a script."))
    return choice


def _open_group(queues: Queues, task: Task) -> AttemptGroup:
    """Return the task's group, which is created if need be. Refuse if a further attempt could never land."""
    attempts, group = queues.locks.tasks, task.attempt_group
    if task.continued_branch:
        raise CannotTry(_("Only one task can continue a pull request."))
    if worktrees_of(task.pk).filter(stage=Worktree.Stage.IN_PLACE).exists():
        raise CannotTry(_("This task works in the workspace's own folder, so it cannot have several attempts."))
    has_left = Task.objects.filter(IS_LANDING | Q(pull_request__isnull=False), pk__in=attempts).exists()
    if has_left or (group and is_claimed(group)):
        raise CannotTry(_("This task has been merged or pushed, so another attempt could not land. Start a new task."))
    if sum(not each.archived_at for each in attempts.values()) >= MOST_ATTEMPTS:
        raise CannotTry(_("A task has at most five attempts. Archive one first."))
    if group:
        AttemptGroup.objects.filter(pk=group.pk).update(kept=None, version=F("version") + 1)
    else:
        group = task.attempt_group = AttemptGroup.objects.create(workspace_id=task.workspace_id)
        task.save(update_fields=["attempt_group"])
    return group


def _first_prompt(user: User, task: Task) -> tuple[Prompt | None, datetime]:
    """Return what the task's agent was first asked, or will be, and when."""
    authors = task.sessions.authoring_agents()
    said = Message.objects.filter(session__in=authors, kind=Message.Kind.PROMPT).order_by("pk")
    if message := said.exclude(turn_generation=None).first():
        prompt, asked_at = Prompt.of_message(message, Sender(message.sender)), message.created_at
    elif entry := Entry.objects.filter(session__in=authors, state__in=LIVE).first():
        prompt, asked_at = entry.prompt, timezone.now()
    else:
        return None, timezone.now()
    return replace(prompt, sender=WORKFLOW if prompt.sender.name == WORKFLOW_NAME else Sender.person(user)), asked_at


def _step_at(task: Task, moment: datetime) -> Step | None:
    """Return the step that the task was in then. If that has been renamed or deleted, take the usual start."""
    move = task.step_changes.filter(moved_at__gt=moment).first()
    if move is None:
        return task.step
    return task.workspace.steps.filter(name=move.from_step).first() or starting_step(task.workspace)
