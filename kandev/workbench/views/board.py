from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from kandev.core.accounts import signed_in
from kandev.workbench.cards import columns_of
from kandev.workbench.forms.task_start import NewTaskForm
from kandev_search.results import MAX_QUERY
from kandev_tasks.access import task_for, workspace_for
from kandev_tasks.models import Workspace

# A cookie, because the session is a row, and opening a page must not need the database to take a write.
LAST_BOARD = "kandev_board"
ROWS_PER_PAGE = 50


def last_board(request: HttpRequest) -> HttpResponse:
    own = Workspace.objects.visible_to(signed_in(request))
    workspace = own.filter(pk=request.get_signed_cookie(LAST_BOARD, None)).first() or own.first()
    return redirect("board", workspace.pk) if workspace else render(request, "workbench/board/none.html")


def _columns(request: HttpRequest, workspace: Workspace) -> dict[str, Any]:
    typed = request.GET.get("q", "")[:MAX_QUERY].strip()
    columns = columns_of(workspace, request.GET, typed)
    is_empty = not any(column.cards for column in columns)
    return {"workspace": workspace, "columns": columns, "is_empty": is_empty, "typed": typed}


@never_cache
def page(request: HttpRequest, workspace_id: str) -> HttpResponse:
    workspace = workspace_for(request, workspace_id)
    context = {"workspaces": Workspace.objects.visible_to(signed_in(request)), "form": NewTaskForm(None, workspace)}
    response = render(request, "workbench/board/page.html", context | _columns(request, workspace))
    response.set_signed_cookie(LAST_BOARD, workspace.pk, max_age=365 * 24 * 3600, httponly=True, samesite="Lax")
    return response


def columns(request: HttpRequest, workspace_id: str) -> HttpResponse:
    return render(request, "workbench/board/columns.html", _columns(request, workspace_for(request, workspace_id)))


def archived(request: HttpRequest, workspace_id: str) -> HttpResponse:
    workspace = workspace_for(request, workspace_id)
    tasks = workspace.tasks.exclude(archived_at=None).select_related("step").order_by("-archived_at", "pk")
    rows = Paginator(tasks, ROWS_PER_PAGE).get_page(request.GET.get("page"))
    return render(request, "workbench/board/archived.html", {"workspace": workspace, "page": rows})


def history(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    rows = Paginator(task.step_changes.order_by("-generation"), ROWS_PER_PAGE).get_page(request.GET.get("page"))
    return render(request, "workbench/board/history.html", {"task": task, "page": rows})
