"""What the templates need beyond their context."""

import hashlib
from typing import Any

from django import template
from django.http import HttpRequest
from django.utils.http import urlencode

from kandev.core.stale_edits import version_of
from kandev.workbench.editors import editor_links, folder_on_disk, ssh_host
from kandev_forges.models import Feedback, PullRequest, PushFailure
from kandev_queue.models import PendingMove, Turn
from kandev_tasks.models import Step, Task
from kandev_workflow.landings import places
from kandev_worktrees.lookups import find_worktree
from kandev_worktrees.models import DiffStatus

register = template.Library()
register.filter("version", version_of)


@register.filter
def pending_move(task: Task) -> PendingMove | None:
    return PendingMove.objects.filter(session__task=task).select_related("to_step").first()


@register.filter
def is_sandboxed(task: Task, busy: bool) -> bool:
    """Tell whether its agents run in a sandbox. A turn that is running keeps the setting that it began with."""
    worktree = find_worktree(task.pk) if busy else None
    return worktree.sandboxed if worktree else task.workspace.sandbox


@register.filter
def work_mark(task: Task) -> str:
    """Return a digest that changes whenever the task's diff may have: with each turn, move, merge and undo."""
    turn = Turn.objects.filter(task=task, sent_at__isnull=False).order_by("pk").values_list("pk", "outcome").last()
    diff_status = (
        DiffStatus.objects.filter(task=task).values_list("state", "base_commit", "test_passed", "test_state").first()
    )
    shown = ("number", "state", "checks", "reviews", "problem", "loop_problem", "compared_state", "has_files")
    pull = (
        [*PullRequest.objects.filter(task=task).values_list(*shown, "has_conflict")],
        [*Feedback.objects.filter(pull_request__task=task, is_open=True).values_list("stage", "is_trusted")],
        PushFailure.objects.filter(task=task).values_list("problem").first(),
    )
    place = places([task.pk])
    return hashlib.sha256(
        ascii((turn, diff_status, pull, task.transition_generation, task.files_locked_for, place)).encode()
    ).hexdigest()


@register.simple_tag
def task_folder(request: HttpRequest, task: Task) -> dict[str, Any]:
    path, host = folder_on_disk(task), ssh_host(request)
    return {"path": path, "host": host, "links": editor_links(path, host)}


@register.simple_tag(takes_context=True)
def column_page(context: template.RequestContext, step: Step, number: int) -> str:
    """Build the board's address with one column turned to this page."""
    return f"?{urlencode(context.request.GET.dict() | {step.pk: number})}#step-{step.pk}"
