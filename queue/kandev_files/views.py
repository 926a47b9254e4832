"""The Files tab: its frame, one folder of its tree, one file, and an image."""

import stat
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache

from kandev.core.errors import Conflict, NotFound
from kandev_files.contents import image_type, list_folder, read_file, read_image, stat_of
from kandev_files.edits import why_read_only
from kandev_files.roots import root_of
from kandev_git.patches import highlighted_file
from kandev_tasks.access import task_for
from kandev_tasks.models import Task

MAX_SHOWN_LINES = 10_000
# An SVG that is opened by its address would be a page. It is saved instead, and in any case runs no script.
NO_PAGE = {
    "Content-Disposition": "attachment",
    "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:",
}


def panel(request: HttpRequest, task_id: str) -> HttpResponse:
    return render(request, "files/panel.html", {"task": task_for(request, task_id)})


@never_cache
def folder(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    context: dict[str, Any] = {"task": task}
    try:
        root = root_of(task)
        context |= {"listing": list_folder(root, request.GET.get("path", "")), "is_own": bool(root.worktree)}
    except (Conflict, NotFound) as refusal:
        context["refusal"] = refusal
    return render(request, "files/folder.html", context)


@never_cache
def file(request: HttpRequest, task_id: str) -> HttpResponse:
    task, path = task_for(request, task_id), request.GET.get("path", "")
    context: dict[str, Any] = {"task": task, "path": path, "folder": path.rpartition("/")[0]}
    try:
        context |= _contents(task, path)
    except (Conflict, NotFound) as refusal:
        context["refusal"] = refusal
    return render(request, "files/file.html", context)


def _contents(task: Task, path: str) -> dict[str, Any]:
    root = root_of(task)
    if stat.S_ISDIR(stat_of(root, path).st_mode):
        return {"is_folder": True}
    kind = image_type(path)
    found = read_image(root, path) if kind else read_file(root, path)
    context: dict[str, Any] = {"version": found.version, "is_image": bool(kind)}
    # An SVG is text too.
    if not kind or (kind.endswith("+xml") and found.is_small_text):
        lines = found.text.removesuffix("\n").split("\n") if found.text else []
        context |= {"is_text": True, "line_count": len(lines), "cannot_edit": why_read_only(task, root, found)}
        context["lines"] = highlighted_file(lines[:MAX_SHOWN_LINES], path)
    return context


@never_cache
def image(request: HttpRequest, task_id: str) -> HttpResponse:
    root, path = root_of(task_for(request, task_id)), request.GET.get("path", "")
    content = read_image(root, path).content
    return HttpResponse(content, image_type(path), headers=NO_PAGE)
