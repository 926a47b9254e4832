"""The page that compares attempts, its live parts, and Try with…"""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from kandev.core.accounts import signed_in
from kandev.core.errors import Invalid, NotFound
from kandev.core.idempotency import once
from kandev.workbench.attempts.comparison import columns_of, rows_of, sides_of
from kandev.workbench.attempts.forms import try_form
from kandev_tasks.access import task_for
from kandev_tasks.attempt_landings import MOST_ATTEMPTS, is_claimed
from kandev_tasks.models import Task
from kandev_workflow.attempts.kept_attempt import archive_attempts
from kandev_workflow.attempts.new_attempts import add_attempt, require_worktree_per_task
from kandev_worktrees.changes import MAX_FILES


def _summary(task: Task) -> dict[str, Any]:
    columns = columns_of(task)
    still_open = [each.attempt for each in columns if not each.attempt.task.archived_at]
    is_final = bool(task.attempt_group and is_claimed(task.attempt_group))
    return {
        "task": task,
        "columns": columns,
        "open": still_open,
        "is_final": is_final,
        "may_add": bool(still_open) and len(still_open) < MOST_ATTEMPTS and not is_final,
        "has_opinions": any(each.opinion for each in columns),
        "kept": next((each.attempt for each in columns if each.attempt.is_kept), None),
    }


@never_cache
def page(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    return render(request, "workbench/attempts/page.html", _summary(task) | {"try_form": try_form(task)})


@never_cache
def summary(request: HttpRequest, task_id: str) -> HttpResponse:
    return render(request, "workbench/attempts/summary.html", _summary(task_for(request, task_id)))


@never_cache
def files(request: HttpRequest, task_id: str) -> HttpResponse:
    with sides_of(task_for(request, task_id)) as sides:
        rows = rows_of(sides)
        context = {"sides": sides, "rows": rows, "is_cut": len(rows) == MAX_FILES}
        return render(request, "workbench/attempts/files.html", context)


@never_cache
def file(request: HttpRequest, task_id: str) -> HttpResponse:
    with sides_of(task_for(request, task_id)) as sides:
        row = next((row for row in rows_of(sides) if row.name == request.GET.get("path")), None)
        if row is None:
            raise NotFound(_("This file is no longer among the changes."))
        return render(request, "workbench/attempts/file.html", {"row": row})


@require_POST
def try_with(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    form = try_form(task, request.POST)
    if not form.is_valid():
        raise Invalid(form.problem)
    require_worktree_per_task(task.workspace)

    @once
    def act(request: HttpRequest) -> HttpResponse:
        return redirect("task-attempts", add_attempt(signed_in(request), task.pk, form.choice).pk)

    return act(request)


@require_POST
def archive(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    archive_attempts(task.pk)
    return redirect("board", task.workspace_id)
