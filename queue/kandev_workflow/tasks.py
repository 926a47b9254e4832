from collections.abc import Collection

from django.db import transaction
from django.utils.translation import gettext as _

from kandev.core.errors import Conflict, Invalid
from kandev.core.wakeups import announce
from kandev_queue.events import roster_topic
from kandev_queue.prompts import WORKFLOW
from kandev_queue.queues import locked_queues
from kandev_tasks.models import Step, Task, Workspace
from kandev_tasks.workspaces import locked_workspace, workspace_topic
from kandev_workflow.dependencies import set_waits
from kandev_workflow.sources import Source, claim_source
from kandev_workflow.transitions import Move, apply_move
from kandev_worktrees.lookups import worktrees_of


def create_task(
    workspace: Workspace,
    title: str,
    description: str = "",
    step: Step | None = None,
    *,
    automate: bool = True,
    waits_for: Collection[str] = (),
    base_branch: str = "",
    source: Source | None = None,
    **fields: object,
) -> Task:
    """Create a task in this step, or else the workspace's first. With `automate`, start the step's agent on it."""
    with locked_workspace(workspace.pk):
        step = (workspace.steps.filter(pk=step.pk) if step else workspace.steps).first()
        if step is None:
            raise Invalid(_("The task's workspace has no such step."))
        task = Task(workspace=workspace, step=step, title=title, description=description, **fields)
        task.base_branch = base_branch
        if source:
            claim_source(workspace.pk, source.address)
            task.source, task.continued_remote, task.continued_branch = source.address, source.remote, source.branch
            if base_branch and source.base_branch not in ("", base_branch):
                raise Invalid(_("A pull request has its own base."))
            task.base_branch = base_branch or source.base_branch
        task.save(force_insert=True)
        if source and source.on_creation:
            source.on_creation(task)
        announce(workspace_topic(workspace.pk), roster_topic(workspace.pk))
        if waits_for:
            set_waits(task, waits_for)
        if automate and step.agent_id:
            with locked_queues(tasks=[task.pk]) as queues:
                task = queues.task(task.pk)
                apply_move(queues, task, Move(step, WORKFLOW))
    return task


@transaction.atomic
def update_task(task: Task, *, waits_for: Collection[str] | None = None, **fields: str) -> None:
    """Change the title, the description, the base branch, or the ids of the tasks that it waits for."""
    if waits_for is not None:
        set_waits(task, waits_for)
    if "base_branch" in fields:
        _change_base(task, fields["base_branch"])
    Task.objects.filter(pk=task.pk).update(**fields)
    announce(workspace_topic(task.workspace_id))


def _change_base(task: Task, name: str) -> None:
    """Change the base branch. Refuse if the task's worktree has been made from another branch."""
    if task.continued_branch and name != task.base_branch:
        raise Invalid(_("A pull request has its own base."))
    cut = worktrees_of(task.pk).exclude(start_commit="")
    if name != task.base_branch and cut.exclude(base_branch__in=["", name]).exists():
        raise Conflict(_("The task's worktree has been cut from its base already."))
    cut.filter(base_branch="").update(base_branch=name)
