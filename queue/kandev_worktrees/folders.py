"""The folder that a task's agents work in."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from django.conf import settings
from django.utils.text import slugify

from kandev.core.database import release_connection
from kandev.core.errors import Conflict, Invalid, NotFound
from kandev.core.text import new_id
from kandev.core.wakeups import announce
from kandev_execution.executors import DIRECT, Executor
from kandev_git.checkpoints.detail_store import DetailStore
from kandev_git.commands import Git, is_checkout, settings_read_once
from kandev_git.discovery import find_repositories
from kandev_git.folder_names import SEVERAL
from kandev_git.submodule_checkout import check_out_submodules
from kandev_queue.queues import locked_queues
from kandev_sessions.identity import SessionNotFound
from kandev_tasks.models import Task, Workspace
from kandev_tasks.workspaces import locked_workspace, workspace_topic
from kandev_worktrees import sentences
from kandev_worktrees.bundles import restore_saved_branch, restore_saved_files
from kandev_worktrees.checkout import add_worktree
from kandev_worktrees.copied_files import copy_ignored_files
from kandev_worktrees.lock_paths import lock_on
from kandev_worktrees.lookups import worktrees_of
from kandev_worktrees.merge_recovery import settle_merges_in
from kandev_worktrees.models import Worktree
from kandev_worktrees.relocation import adopt_copied_folder
from kandev_worktrees.repositories import included_in, repositories_for_tasks, restricts_tasks
from kandev_worktrees.repository_lock import writing_to
from kandev_worktrees.sandbox_layout import Layout, folder_executor
from kandev_worktrees.sandbox_policy import SandboxPolicy
from kandev_worktrees.sandboxes.clones import apply_policy, update_sandbox
from kandev_worktrees.sandboxes.exchange import inside_of, try_exchange
from kandev_worktrees.setup import SANDBOX, SETUP_CACHES, mark_set_up
from kandev_worktrees.start_points import earlier_cut, fetch_start, start_of
from kandev_worktrees.top_files import fill_top

Stage = Worktree.Stage

MOST_REPOSITORIES = 20


class FolderUnavailable(Conflict):
    code = "folder_unavailable"


@dataclass(frozen=True)
class Folder:
    path: Path
    executor: Executor
    # To be run there before any agent, by `set_up`.
    setup_command: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    was_restored: bool = False
    # What went wrong in making it, and keeps no agent from working.
    notices: tuple[str, ...] = ()
    # To be called before and after each turn, if the folder's branches are not the repository's own.
    exchange: Callable[[], None] | None = None
    # For the set-up command, if `executor` keeps a repository read-only.
    setup_executor: Executor | None = None


def prepare_folder(task_id: str) -> Folder:
    """Make the task's folder if need be, and bring its sandbox up to date, before an agent, terminal or app starts."""
    task = Task.objects.select_related("workspace").filter(pk=task_id).first()
    if task is None:
        raise SessionNotFound
    worktrees = list(worktrees_of(task.pk)) or _create_rows(task)
    policy = SandboxPolicy.of(task.workspace)
    if not (policy.is_on or any(each.sandboxed for each in worktrees)):
        return _prepare(task, worktrees, policy)
    release_connection()
    # Two at once would each write the sandbox's clone and its settings.
    with lock_on(worktrees[0].top or task.workspace.path, SANDBOX), settings_read_once():
        rows = Worktree.objects.filter(pk__in=[each.pk for each in worktrees]).order_by("prefix")
        return _prepare(task, list(rows) or worktrees, policy)


def require_not_early(task: Task) -> None:
    """Refuse a person's request for the folder while a new worktree would lack the work that the task waits for."""
    if task.is_waiting and not worktrees_of(task.pk).exists() and makes_worktrees(task.workspace):
        raise FolderUnavailable(sentences.WAITS_FOR_TASKS)


def _prepare(task: Task, worktrees: list[Worktree], policy: SandboxPolicy) -> Folder:
    first, workspace, notices = worktrees[0], task.workspace, []
    was_sandboxed = first.sandboxed
    for worktree in worktrees:
        if worktree.is_behind_link:
            raise FolderUnavailable(sentences.LINK_IN_THE_WAY % worktree.path)
        adopt_copied_folder(worktree)
        notices += apply_policy(worktree, policy)
    if was_sandboxed != policy.is_on:
        announce(workspace_topic(task.workspace_id))
    if first.stage == Stage.IN_PLACE:
        path = existing_folder(workspace.path)
        update_sandbox(first, workspace)
        return Folder(path, first.executor)
    was_removed = any(each.was_created and not each.is_on_disk for each in worktrees)
    if due := [each for each in worktrees if each.release or not (each.was_created and each.is_on_disk)]:
        if first.prefix and not first.start_commit and first.source == workspace.path:
            empty = included_in(workspace).keys() - {each.prefix for each in worktrees}
            notices += [sentences.NO_FIRST_COMMIT % prefix for prefix in sorted(empty)]
        had_sandbox = Layout.of(first).shared.root.exists()
        for worktree in due:
            notices += [worktree.about(notice) for notice in _create(worktree, had_sandbox)]
        announce(workspace_topic(task.workspace_id))
    for worktree in worktrees:
        update_sandbox(worktree, workspace)
        if worktree.stage == Stage.CREATED:
            notices += copy_ignored_files(worktree, workspace.copy_files)
    if first.prefix and first.sandboxed:
        _prepare_top(first)
    command = ""
    if any(each.stage == Stage.CREATED for each in worktrees):
        notices += fill_top(worktrees, workspace.copy_files)
        if not (command := workspace.setup_command.strip()):
            if first.sandboxed:
                Layout.of(first).shared.write_note(SETUP_CACHES, [])
            mark_set_up(task.pk)
    variables = {"WORKSPACE_FOLDER": first.source, "TASK_ID": task.pk}
    exchange = partial(_exchange_all, worktrees) if first.sandboxed else None
    for_setup = None if all(each.is_writable for each in worktrees) else folder_executor(worktrees, for_setup=True)
    executor = folder_executor(worktrees)
    return Folder(Path(first.top), executor, command, variables, was_removed, tuple(notices), exchange, for_setup)


def _prepare_top(worktree: Worktree) -> None:
    """Make what the sandbox of several worktrees needs: its own notes' folder, and a .git to mount read-only."""
    Layout.of(worktree).shared.root.mkdir(parents=True, exist_ok=True)
    if (pointer := Path(worktree.top, ".git")).is_symlink():
        raise FolderUnavailable(sentences.LINK_IN_THE_WAY % pointer)
    if not pointer.exists():
        pointer.mkdir()


def _exchange_all(worktrees: list[Worktree]) -> None:
    for worktree in worktrees:
        try_exchange(worktree)


def exchange_and_open_git(worktree: Worktree) -> Git:
    try_exchange(worktree)
    return inside_of(worktree)


def is_repository(workspace: Workspace) -> bool:
    return is_checkout(Path(workspace.path))


def has_repositories(workspace: Workspace) -> bool:
    return bool(find_repositories(workspace.path))


def makes_worktrees(workspace: Workspace) -> bool:
    """Tell whether a task that started now would need a worktree. Otherwise it would work in the workspace's folder."""
    return bool(repositories_for_tasks(workspace)) or restricts_tasks(workspace)


def existing_folder(path: str) -> Path:
    if not Path(path).is_dir():
        raise FolderUnavailable(sentences.NO_FOLDER % path)
    return Path(path)


def _create_rows(task: Task) -> list[Worktree]:
    """Choose once where the task works, or a repository's first commit would move an agent away from its files."""
    existing_folder(task.workspace.path)
    rows = _plan_worktrees(task) or [Worktree(stage=Stage.IN_PLACE)]
    # The rows come before the folder, so that a delete in between leaves nothing that the sweep does not know.
    with locked_queues(tasks=[task.pk]) as queues:
        locked = queues.task(task.pk)
        for row in [] if worktrees_of(task.pk).exists() else rows:
            row.task = locked
            row.save()
        return list(worktrees_of(task.pk))


def _plan_worktrees(task: Task) -> list[Worktree]:
    if not (found := repositories_for_tasks(task.workspace)):
        if restricts_tasks(task.workspace):
            raise FolderUnavailable(sentences.NOTHING_TO_START_FROM)
        return []
    if len(found) > MOST_REPOSITORIES:
        raise FolderUnavailable(sentences.TOO_MANY_REPOSITORIES % {"most": MOST_REPOSITORIES, "number": len(found)})
    name = f"{slugify(task.title)[:40].strip('-_') or 'task'}-{new_id()[:8]}"
    top = settings.WORKTREES / (name if "" in found else name + SEVERAL)
    try:
        with locked_workspace(task.workspace_id) as workspace:
            saved = {prefix: workspace.repositories.get_or_create(path=row.path)[0] for prefix, row in found.items()}
    except NotFound:
        raise SessionNotFound from None
    shared = {"stage": Stage.PLANNED, "branch": f"kandev/{name}"}
    return [Worktree(repository=row, prefix=prefix, path=str(top / prefix), **shared) for prefix, row in saved.items()]


def _create(worktree: Worktree, had_sandbox: bool) -> list[str]:
    existing_folder(worktree.repository_path)
    # Before the lock, or each task that starts would wait for the others' calls.
    notices = fetch_start(worktree)
    # No task may be cut from half of a merge, which is about to be taken back.
    settle_merges_in(worktree.repository_path)
    with writing_to(worktree.repository_path) as git:
        # The sweep, or an earlier start, may have held the lock before this one.
        if not Worktree.objects.filter(pk=worktree.pk, task__isnull=False).exists():
            raise SessionNotFound
        worktree.refresh_from_db()
        if is_new := not worktree.is_on_disk:
            worktree.write(stage=Stage.CREATED if worktree.was_created else Stage.PLANNED)
            notices += _check_out(git, worktree, had_sandbox)
        if worktree.stage != Stage.READY:
            notices += check_out_submodules(git, _own_git(git, worktree))
            if is_new:
                DetailStore.of(worktree.path).record_checkout()
            notices += restore_saved_files(git, _own_git(git, worktree), worktree)
        worktree.write(release="", stage=worktree.stage if worktree.was_created else Stage.CREATED)
    return notices


def _own_git(repository: Git, worktree: Worktree) -> Git:
    return replace(inside_of(worktree), locks=repository.locks)


def _check_out(git: Git, worktree: Worktree, had_sandbox: bool) -> list[str]:
    # The start is stored before git is asked for a worktree.
    is_first_try = not (worktree.start_commit or worktree.was_created)
    restore_saved_branch(git, worktree)
    if not git.tip(worktree.branch):
        base = _find_or_track_base(git, worktree) or (
            worktree.base_branch if git.tip(worktree.base_branch) else git.branch()
        )
        # Git cannot have both a branch `kandev` and a branch `kandev/x`.
        branch = worktree.branch.replace("/", "-") if git.tip("kandev") else worktree.branch
        worktree.base_branch = base
        start, head = start_of(git, worktree)
        if rival := earlier_cut(git, worktree):
            base, start, head = rival.base_branch, rival.start_commit, rival.start_commit
        # Another task's branch is an agent's work, and so is a home that has outlasted an earlier folder.
        is_own = not base.startswith(("kandev/", "kandev-")) and not had_sandbox
        worktree.write(base_branch=base, start_commit=start, branch=branch, on_base_files=is_own and head == start)
        git.run("branch", "--no-track", worktree.branch, head)
    remove_half_made(git, worktree)
    if not is_first_try:
        unregister_if_gone(git, worktree)
    return add_worktree(git, worktree)


def require_branch(folder: str, name: str) -> None:
    """Refuse unless one of the folder's repositories, or one of their remotes, has this branch."""
    if not any(_find_branch(Git(str(Path(folder, prefix)), DIRECT), name) for prefix in find_repositories(folder)):
        raise Invalid(sentences.NO_BRANCH % name)


def _find_branch(git: Git, name: str) -> str:
    """Return the ref of this branch, or of a remote's that has its name, or ""."""
    if name.startswith("-") or git.attempt("check-ref-format", f"refs/heads/{name}").returncode:
        return ""
    refs = (f"refs/heads/{name}", *(f"refs/remotes/{remote}/{name}" for remote in git.run("remote").split()))
    return next(filter(git.commit, refs), "")


def _find_or_track_base(git: Git, worktree: Worktree) -> str:
    """Return the base that the task names. A repository that lacks it keeps its own, as long as another has it."""
    name = Task.objects.filter(pk=worktree.task_id or "").values_list("base_branch", flat=True).first()
    if not name:
        return ""
    if not (ref := _find_branch(git, name)):
        require_branch(worktree.source, name)
        return ""
    if ref.startswith("refs/remotes/"):
        git.run("branch", "--track", name, ref)
    return name


def remove_half_made(git: Git, worktree: Worktree) -> None:
    """Delete an unfinished checkout, which would otherwise merge as the deletion of the files that it lacks."""
    if worktree.is_half_made:
        shutil.rmtree(worktree.path, ignore_errors=True)
        git.attempt("worktree", "unlock", worktree.path)


def unregister_if_gone(git: Git, worktree: Worktree) -> None:
    """Unregister this one alone. `git worktree prune` would also drop the user's, such as one on an unplugged disk."""
    # After a restore, git knows it in the data folder that was backed up.
    known = git.attempt("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{worktree.branch}").stdout
    for path in {Path(worktree.path), Path(os.fsdecode(known).removesuffix("\n"))}:
        if path.name == Path(worktree.path).name and not path.exists():
            git.attempt("worktree", "remove", "--force", str(path))
