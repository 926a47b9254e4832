"""The diff, in the task page's column and as a page of its own."""

from collections.abc import Iterator
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from kandev.core.accounts import signed_in
from kandev.core.errors import Conflict
from kandev_queue.prompts import Sender
from kandev_workflow.access import task_for
from kandev_workflow.reviewing import ask_to_resolve
from kandev_workflow.worktrees.changes import Changes, FileChange, changes_of
from kandev_workflow.worktrees.folders import prepare_folder
from kandev_workflow.worktrees.merge_checks import obstacle
from kandev_workflow.worktrees.patches import Hunk, highlighted

# Files start unfolded up to these. The others are fetched when they are opened.
UNFOLDED_FILES = 10
UNFOLDED_LINES = 400


def page(request: HttpRequest, task_id: str) -> HttpResponse:
    return render(request, "workflow/changes/page.html", {"task": task_for(request, task_id)})


def step(request: HttpRequest, task_id: str) -> HttpResponse:
    return render(request, "workflow/task/step.html", {"task": task_for(request, task_id)})


def files(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    context: dict[str, Any] = {"task": task}
    try:
        with changes_of(task) as changes:
            context |= {"changes": changes, "files": list(_with_first_patches(changes))}
            if changes.worktree and changes.snapshot and changes.files:
                context["obstacle"] = obstacle(changes.worktree, changes.snapshot, changes.since)
    except Conflict as refusal:
        context["refusal"] = refusal
    return render(request, "workflow/changes/files.html", context)


def _with_first_patches(changes: Changes) -> Iterator[tuple[FileChange, list[Hunk] | None]]:
    room = UNFOLDED_LINES
    for number, file in enumerate(changes.files):
        if number < UNFOLDED_FILES and file.lines <= room:
            room -= file.lines
            yield file, highlighted(changes.patch(file), file.name)
        else:
            yield file, None


def patch(request: HttpRequest, task_id: str) -> HttpResponse:
    with changes_of(task_for(request, task_id)) as changes:
        file = changes.find(request.GET.get("path", ""))
        hunks = highlighted(changes.patch(file), file.name)
    return render(request, "workflow/changes/patch.html", {"file": file, "hunks": hunks})


@require_POST
def resolve(request: HttpRequest, task_id: str) -> HttpResponse:
    return JsonResponse(ask_to_resolve(task_for(request, task_id), Sender.person(signed_in(request))))


@require_POST
def restore(request: HttpRequest, task_id: str) -> HttpResponse:
    prepare_folder(task_for(request, task_id).pk)
    return redirect("task-changes-files", task_id)
