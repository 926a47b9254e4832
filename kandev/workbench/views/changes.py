"""The diff, in the task page's column and as a page of its own. `?checkpoint=` and `?merge=` choose a past one."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.utils.http import urlencode
from django.views.decorators.http import require_POST

from kandev.core.accounts import signed_in
from kandev.core.errors import Conflict, NotFound
from kandev.core.stored_text import joined, translated
from kandev_forges.feedback import shown_feedback
from kandev_forges.sentences import NOT_PUSHED
from kandev_forges.standing import Standing
from kandev_git.diffs import MAX_LINES, FileChange
from kandev_git.patches import Hunk, highlighted, with_changed_words
from kandev_queue.prompts import Sender
from kandev_tasks.access import task_for
from kandev_tasks.models import Task
from kandev_workflow.line_comments import ask_to_resolve, drafts_of
from kandev_worktrees.changes import Changes, merges_of
from kandev_worktrees.checkpoints.records import chosen_changes
from kandev_worktrees.diff_status import diff_status_of, refresh_diff_status
from kandev_worktrees.folders import makes_worktrees, prepare_folder, require_not_early
from kandev_worktrees.ignored_files import ignored_work, unmerged_byproducts
from kandev_worktrees.lookups import NoWorktree, find_worktree
from kandev_worktrees.merge_checks import obstacle
from kandev_worktrees.models import Worktree
from kandev_worktrees.remotes import remote_of
from kandev_worktrees.top_files import changed_at_top

# Files start unfolded up to these. The others are fetched when they are opened.
UNFOLDED_FILES = 10
UNFOLDED_LINES = 400
# Lines around each change, as More context is pressed again and again.
CONTEXTS = [3, 25, MAX_LINES]


def page(request: HttpRequest, task_id: str) -> HttpResponse:
    context = {"task": task_for(request, task_id), "past": urlencode(_past(request))}
    return render(request, "workbench/changes/page.html", context)


def panel(request: HttpRequest, task_id: str) -> HttpResponse:
    return render(request, "workbench/task/changes.html", {"task": task_for(request, task_id)})


def step(request: HttpRequest, task_id: str) -> HttpResponse:
    return render(request, "workbench/task/step.html", {"task": task_for(request, task_id)})


def files(request: HttpRequest, task_id: str) -> HttpResponse:
    task, past = task_for(request, task_id), _past(request)
    merges = list(merges_of(task))
    context: dict[str, Any] = {"task": task, "merges": merges}
    try:
        context |= _past_diff(task, past) if past else refresh_present_diff(task)
    except (Conflict, NotFound) as refusal:
        context["refusal"] = refusal
    has_nothing_new = not context.get("files") and isinstance(context.get("refusal"), NoWorktree | None)
    if merges and not past and has_nothing_new:
        try:
            # The stored diff status describes the unmerged work, of which there is none, and not this diff.
            shown = {"refusal": None, "diff_status": None, "ignored": None, "byproducts": None, "is_latest": True}
            context |= _past_diff(task, {"merge": merges[-1].pk}) | shown
        except Conflict as refusal:
            context["refusal"] = refusal
    elif not past and isinstance(context.get("refusal"), NoWorktree):
        context["awaits_worktree"] = _awaits_worktree(task)
    groups = {each.group for each in merges if each.pk == context.get("chosen", {}).get("merge")}
    context["shown_merges"] = [each for each in merges if each.group in groups]
    context |= {} if past else _shipping(task, context.get("changes"))
    context["drafts"] = drafts_of(task, signed_in(request))
    return render(request, "workbench/changes/files.html", context)


def _awaits_worktree(task: Task) -> bool:
    """Say whether its worktree is being made, or will be when an agent starts."""
    if task.archived_at:
        return False
    worktree = find_worktree(task.pk)
    return worktree.stage == Worktree.Stage.PLANNED if worktree else makes_worktrees(task.workspace)


def _shipping(task: Task, changes: Changes | None) -> dict[str, Any]:
    now, pulls = Standing.of(task), []
    for pull in now.pulls:
        notes = shown_feedback(pull)
        pulls.append((pull, [note for note in notes if note.is_unsent], [note for note in notes if not note.is_unsent]))
    changed = {part.prefix for part in changes.parts if part.every_file} if changes and changes.is_current else set()
    return {
        "pulls": pulls,
        "has_open_pull": bool(now.open_pulls),
        "lacks_pull": not now.open_pulls or bool(changed - {pull.prefix for pull in now.open_pulls}),
        "push_failure": now.failure and translated(joined(" ", NOT_PUSHED, now.failure.coded_problem)),
    }


def _past(request: HttpRequest) -> dict[str, str]:
    return {name: value for name in ("checkpoint", "merge") if (value := request.GET.get(name))}


def _chosen(request: HttpRequest, task: Task) -> AbstractContextManager[Changes]:
    return chosen_changes(task, **_past(request))


def _past_diff(task: Task, chosen: dict[str, str]) -> dict[str, Any]:
    with chosen_changes(task, **chosen) as changes:
        shown = list(_with_first_patches(changes))
    return {"changes": changes, "files": shown, "chosen": chosen, "past": urlencode(chosen)}


def refresh_present_diff(task: Task) -> dict[str, Any]:
    diff_status = diff_status_of(task)
    with chosen_changes(task) as changes:
        context: dict[str, Any] = {"changes": changes, "files": list(_with_first_patches(changes))}
        own = {part.worktree: part.snapshot for part in changes.parts if part.worktree and part.snapshot}
        ignored = [each.prefix + name for each, files in own.items() for name in ignored_work(each, files)]
        context["ignored"] = [*ignored, *(name for each in own for name in changed_at_top(each))]
        context["byproducts"] = [
            each.prefix + name for each, files in own.items() for name in unmerged_byproducts(each, files)
        ]
        if own and changes.files:
            context["obstacle"] = obstacle(changes.with_work)
        if own and not context.get("obstacle") and not task.archived_at:
            context |= {"can_ship": True, "has_remote": any(map(remote_of, own))}
        return context | {"diff_status": refresh_diff_status(diff_status, changes)}


def _with_first_patches(changes: Changes) -> Iterator[tuple[FileChange, list[Hunk] | None]]:
    room = UNFOLDED_LINES
    for number, file in enumerate(changes.files):
        if number < UNFOLDED_FILES and file.lines <= room:
            room -= file.lines
            yield file, _hunks(changes, file, CONTEXTS[0])
        else:
            yield file, None


def _hunks(changes: Changes, file: FileChange, around: int) -> list[Hunk]:
    return with_changed_words(highlighted(changes.patch(file, around), file.name))


def patch(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    more = {"1": 1, "2": 2}.get(request.GET.get("more", ""), 0)
    with _chosen(request, task) as changes:
        file = changes.find(request.GET.get("path", ""))
        hunks = _hunks(changes, file, CONTEXTS[more])
    context = {"task": task, "file": file, "hunks": hunks, "more": more, "past": urlencode(_past(request))}
    return render(request, "workbench/changes/patch.html", context)


def image(request: HttpRequest, task_id: str) -> HttpResponse:
    with _chosen(request, task_for(request, task_id)) as changes:
        file = changes.find(request.GET.get("path", ""))
        content = file.picture(old="old" in request.GET)
    # The address names the blob, so the answer to it does not change.
    is_named = request.GET.get("blob") == (file.old_blob if "old" in request.GET else file.new_blob)
    return HttpResponse(content, file.image_type, headers={"Cache-Control": f"private, max-age={3600 * is_named}"})


@require_POST
def resolve(request: HttpRequest, task_id: str) -> HttpResponse:
    return JsonResponse(ask_to_resolve(task_for(request, task_id), Sender.person(signed_in(request))))


@require_POST
def restore(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    require_not_early(task)
    prepare_folder(task.pk)
    return redirect("task-changes-files", task_id)
