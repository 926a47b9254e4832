"""The pages that ask before an archive or a delete, and name the work that is at stake."""

from collections.abc import Callable

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _

from kandev.core.spare_space import give_up_spare_space
from kandev_queue.models import Entry, Turn
from kandev_tasks.access import administered_workspace, task_for
from kandev_workflow import removal
from kandev_worktrees.lookups import worktrees_of
from kandev_worktrees.models import Worktree
from kandev_worktrees.unmerged_work import WorkNotMerged, confirmation_of, find_losses


def archive_task(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    waiting = Entry.objects.filter(session__task=task, state=Entry.State.WAITING)
    at_rest = not (waiting.exists() or Turn.objects.open_for(task).exists())
    # Archive an idle task with nothing to lose without asking.
    if (at_rest or "confirm" in request.POST) and _try_removal(request, removal.archive_task, task.pk):
        messages.success(request, _("Archived “%s”.") % task.title)
        return redirect("board", task.workspace_id)
    return _ask(
        request,
        worktrees_of(task.pk),
        deleting=False,
        heading=_("Archive “%s”?") % task.title,
        text=_("This stops its agent. Its conversations stay, and its queued prompts move there unsent."),
        fate=_("This work is not merged. It stays in the worktree until you delete the task."),
        verb=_("Archive"),
        back=f"/tasks/{task.pk}",
    )


def delete_task(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    if _try_removal(request, removal.delete_task, task.pk):
        messages.success(request, _("Deleted “%s”.") % task.title)
        return redirect("board", task.workspace_id)
    return _ask(
        request,
        worktrees_of(task.pk),
        heading=_("Delete “%s”?") % task.title,
        text=_("This deletes its conversations, its queued prompts and its worktree, and cannot be undone."),
        back=f"/tasks/{task.pk}",
    )


def delete_workspace(request: HttpRequest, workspace_id: str) -> HttpResponse:
    workspace = administered_workspace(request, workspace_id)
    if _try_removal(request, removal.delete_workspace, workspace.pk):
        messages.success(request, _("Deleted “%s”.") % workspace.name)
        return redirect("/settings/workspaces")
    return _ask(
        request,
        Worktree.objects.filter(task__workspace=workspace),
        heading=_("Delete “%s”?") % workspace.name,
        text=_("This deletes all of its tasks, with their conversations and worktrees. The folder %s stays.")
        % workspace.path,
        back=f"/settings/workspaces/{workspace.pk}",
    )


def _try_removal(request: HttpRequest, remove: Callable[..., None], pk: str) -> bool:
    """Remove the object on a POST. Return False if the person has yet to confirm the loss of its unmerged work."""
    if request.method != "POST":
        return False
    try:
        remove(pk, request.POST.get("confirm", ""))
    except WorkNotMerged:
        if "confirm" in request.POST:
            messages.warning(request, _("The work has changed since you were asked. Look at it again."))
        return False
    return True


def _ask(request: HttpRequest, worktrees: QuerySet[Worktree], *, deleting: bool = True, **words: str) -> HttpResponse:
    give_up_spare_space()
    works = find_losses(worktrees, deleting=deleting)
    context = {
        "works": [work.describe() for work in works],
        "is_unmerged": any(work.is_unmerged for work in works),
        "confirm": confirmation_of(works),
    }
    return render(request, "workbench/removal/confirm.html", context | words)
