"""Home, which is the inbox: the page, its live list, and the pane beside that."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from kandev.core.accounts import signed_in
from kandev.core.errors import Conflict, Invalid, NotFound
from kandev.core.text import storable
from kandev.workbench.inbox import bulk_archive
from kandev.workbench.inbox.detail import detail_of
from kandev.workbench.inbox.items import REST, inbox_of, read_items
from kandev.workbench.views.changes import refresh_present_diff
from kandev.workbench.views.conversation import as_html
from kandev_tasks.access import task_for
from kandev_tasks.models import Step, Task, Workspace
from kandev_workflow.attempts.leads import groups_of
from kandev_workflow.line_comments import drafts_of
from kandev_worktrees.lookups import NoWorktree

ROWS_PER_PAGE = 50
MOST_AT_ONCE = 100


def _list_context(request: HttpRequest) -> dict[str, Any]:
    """`page` turns the list. `rest` opens the line for all other tasks, at that page."""
    user = signed_in(request)
    inbox, workspaces = inbox_of(user), list(Workspace.objects.visible_to(user).only("name"))
    page = Paginator(inbox.first, ROWS_PER_PAGE).get_page(request.GET.get("page"))
    rest = Paginator(inbox.rest, ROWS_PER_PAGE).get_page(request.GET["rest"]) if "rest" in request.GET else None
    return {
        "workspaces": workspaces,
        "steps": list(Step.objects.filter(workspace__in=workspaces).values("id", "workspace", "name")),
        "counts": dict(inbox.counts),
        "page": page,
        "items": read_items(page),
        "rest_counts": [(state.label, inbox.counts[state]) for state in REST if inbox.counts[state]],
        "rest_page": rest,
        "rest_items": read_items(rest) if rest else [],
    }


@never_cache
def page(request: HttpRequest) -> HttpResponse:
    return render(request, "workbench/inbox/page.html", _list_context(request))


@never_cache
def rows(request: HttpRequest) -> HttpResponse:
    return render(request, "workbench/inbox/list.html", _list_context(request))


@never_cache
def detail(request: HttpRequest, task_id: str) -> HttpResponse:
    context = detail_of(task_for(request, task_id))
    context["request_html"] = context["pending"] and as_html(context["session"], [context["pending"]])
    return render(request, "workbench/inbox/detail.html", context)


@never_cache
def diff(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    context: dict[str, Any] = {"task": task, "drafts": drafts_of(task, signed_in(request)), "only_reads": True}
    try:
        context |= refresh_present_diff(task)
    except NoWorktree:
        pass
    except (Conflict, NotFound) as refusal:
        context["refusal"] = refusal
    return render(request, "workbench/inbox/diff.html", context)


@require_POST
def archive(request: HttpRequest) -> HttpResponse:
    """Archive the posted tasks, or answer with the question whose `confirm` must come with them."""
    ids = {storable(each) for each in request.POST.getlist("task")}
    if len(ids) > MOST_AT_ONCE:
        raise Invalid(_("Select at most %d tasks at once.") % MOST_AT_ONCE)
    tasks = Task.objects.visible_to(signed_in(request)).filter(pk__in=ids).order_by("created_at", "pk")
    if not tasks:
        raise NotFound
    # A row stands for all of its attempts.
    tasks = Task.objects.filter(pk__in={task.pk for task in tasks} | set(groups_of(tasks))).order_by("created_at", "pk")
    stakes = bulk_archive.stakes_of([task for task in tasks if not task.archived_at])
    confirm = bulk_archive.confirmation_for(stakes)
    if bulk_archive.must_ask(stakes) and request.POST.get("confirm") != confirm:
        question = render_to_string("workbench/inbox/losses.html", {"stakes": stakes})
        return JsonResponse({"question": question, "confirm": confirm})
    refused = bulk_archive.archive_all(stakes)
    archived = [stake for stake in stakes if stake.task.pk not in refused]
    return JsonResponse(
        {
            "archived": [stake.task.pk for stake in archived],
            "keeps_work": any(stake.is_unmerged for stake in archived),
            "refused": refused,
        }
    )
