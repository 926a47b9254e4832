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
from kandev_git.commands import Git, is_checkout
from kandev_git.submodule_checkout import check_out_submodules
from kandev_queue.queues import locked_queues
from kandev_sessions.identity import SessionNotFound
from kandev_tasks.models import Task, Workspace
from kandev_tasks.workspaces import locked_workspace, workspace_topic
from kandev_worktrees import sentences
from kandev_worktrees.bundles import restore_saved_branch, restore_saved_files
from kandev_worktrees.checkout import add_worktree
from kandev_worktrees.copied_files import copy_ignored_files
from kandev_worktrees.lookups import find_worktree, worktrees_of
from kandev_worktrees.models import Repository, Worktree
from kandev_worktrees.relocation import adopt_copied_folder
from kandev_worktrees.repository_lock import writing_to
from kandev_worktrees.sandbox_layout import Layout
from kandev_worktrees.sandbox_policy import SandboxPolicy
from kandev_worktrees.sandboxes.clones import apply_policy, update_sandbox
from kandev_worktrees.sandboxes.exchange import inside_of, try_exchange
from kandev_worktrees.setup import SANDBOX, SETUP_CACHES, lock_on, mark_set_up
from kandev_worktrees.start_points import fetch_start, start_of

Stage = Worktree.Stage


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


def prepare_folder(task_id: str) -> Folder:
    """Make the task's folder if need be, and bring its sandbox up to date, before an agent, terminal or app starts."""
    task = Task.objects.select_related("workspace").filter(pk=task_id).first()
    if task is None:
        raise SessionNotFound
    worktree = find_worktree(task.pk) or _create_row(task)
    policy = SandboxPolicy.of(task.workspace)
    if not (worktree.sandboxed or policy.is_on):
        return _prepare(task, worktree, policy)
    release_connection()
    # Two at once would each write the sandbox's clone and its settings.
    with lock_on(worktree.path or task.workspace.path, SANDBOX):
        return _prepare(task, Worktree.objects.filter(pk=worktree.pk).first() or worktree, policy)


def require_not_early(task: Task) -> None:
    """Refuse a person's request for the folder while a new worktree would lack the work that the task waits for."""
    if task.is_waiting and not worktrees_of(task.pk).exists() and makes_worktrees(task.workspace):
        raise FolderUnavailable(sentences.WAITS_FOR_TASKS)


def _prepare(task: Task, worktree: Worktree, policy: SandboxPolicy) -> Folder:
    adopt_copied_folder(worktree)
    was_sandboxed, notices = worktree.sandboxed, apply_policy(worktree, policy)
    if was_sandboxed != policy.is_on:
        announce(workspace_topic(task.workspace_id))
    if worktree.stage == Stage.IN_PLACE:
        path = existing_folder(task.workspace.path)
        update_sandbox(worktree, task.workspace)
        return Folder(path, worktree.executor)
    was_removed = worktree.was_created and not worktree.is_on_disk
    if was_removed or worktree.release or not worktree.was_created:
        notices += _create(worktree)
        announce(workspace_topic(task.workspace_id))
    update_sandbox(worktree, task.workspace)
    if worktree.stage == Stage.CREATED:
        notices += copy_ignored_files(worktree, task.workspace.copy_files)
    if worktree.stage == Stage.CREATED and not task.workspace.setup_command.strip():
        if worktree.sandboxed:
            Layout.of(worktree).write_note(SETUP_CACHES, [])
        mark_set_up(task.pk)
    command = task.workspace.setup_command.strip() if worktree.stage == Stage.CREATED else ""
    variables = {"WORKSPACE_FOLDER": worktree.repository_path, "TASK_ID": task.pk}
    exchange = partial(try_exchange, worktree) if worktree.sandboxed else None
    return Folder(Path(worktree.path), worktree.executor, command, variables, was_removed, tuple(notices), exchange)


def git_in(worktree: Worktree) -> Git:
    try_exchange(worktree)
    return inside_of(worktree)


def is_repository(workspace: Workspace) -> bool:
    return is_checkout(Path(workspace.path))


def makes_worktrees(workspace: Workspace) -> bool:
    """Tell whether a task that started now would get a worktree. Otherwise it would work in the workspace's folder."""
    return workspace.use_worktrees and is_repository(workspace) and bool(Git(workspace.path, DIRECT).commit("HEAD"))


def existing_folder(path: str) -> Path:
    if not Path(path).is_dir():
        raise FolderUnavailable(sentences.NO_FOLDER % path)
    return Path(path)


def _create_row(task: Task) -> Worktree:
    """Choose once where the task works, or a repository's first commit would move an agent away from its files."""
    workspace = task.workspace
    existing_folder(workspace.path)
    fields: dict[str, object] = {"stage": Stage.IN_PLACE}
    if makes_worktrees(workspace):
        name = f"{slugify(task.title)[:40].strip('-_') or 'task'}-{new_id()[:8]}"
        fields = {
            "stage": Stage.PLANNED,
            "repository": _get_or_create_repository(workspace),
            "path": str(settings.WORKTREES / name),
            "branch": f"kandev/{name}",
        }
    # The row comes before the folder, so that a delete in between leaves nothing that the sweep does not know.
    with locked_queues(tasks=[task.pk]) as queues:
        return Worktree.objects.get_or_create(task=queues.task(task.pk), defaults=fields)[0]


def _get_or_create_repository(workspace: Workspace) -> Repository:
    try:
        with locked_workspace(workspace.pk):
            return workspace.repositories.get_or_create(path=workspace.path)[0]
    except NotFound:
        raise SessionNotFound from None


def _create(worktree: Worktree) -> list[str]:
    existing_folder(worktree.repository_path)
    # Before the lock, or each task that starts would wait for the others' calls.
    notices = fetch_start(worktree)
    with writing_to(worktree.repository_path) as git:
        # The sweep, or an earlier start, may have held the lock before this one.
        if not Worktree.objects.filter(pk=worktree.pk, task__isnull=False).exists():
            raise SessionNotFound
        worktree.refresh_from_db()
        if is_new := not worktree.is_on_disk:
            worktree.write(stage=Stage.CREATED if worktree.was_created else Stage.PLANNED)
            notices += _check_out(git, worktree)
        if worktree.stage != Stage.READY:
            notices += check_out_submodules(git, _own_git(git, worktree))
            if is_new:
                DetailStore.of(worktree.path).record_checkout()
            notices += restore_saved_files(git, _own_git(git, worktree), worktree)
        worktree.write(release="", stage=worktree.stage if worktree.was_created else Stage.CREATED)
    return notices


def _own_git(repository: Git, worktree: Worktree) -> Git:
    return replace(inside_of(worktree), locks=repository.locks)


def _check_out(git: Git, worktree: Worktree) -> list[str]:
    restore_saved_branch(git, worktree)
    if not git.tip(worktree.branch):
        base = _named_base(git, worktree) or (worktree.base_branch if git.tip(worktree.base_branch) else git.branch())
        # Git cannot have both a branch `kandev` and a branch `kandev/x`.
        branch = worktree.branch.replace("/", "-") if git.tip("kandev") else worktree.branch
        worktree.base_branch = base
        start, head = start_of(git, worktree)
        # Another task's branch is an agent's work, and so is a home that has outlasted an earlier folder.
        is_own = not base.startswith(("kandev/", "kandev-")) and not Layout.of(worktree).root.exists()
        worktree.write(base_branch=base, start_commit=start, branch=branch, on_base_files=is_own and head == start)
        git.run("branch", "--no-track", worktree.branch, head)
    remove_half_made(git, worktree)
    unregister_if_gone(git, worktree)
    return add_worktree(git, worktree)


def require_branch(folder: str, name: str) -> str:
    """Return the ref of this branch, or of a remote's that has its name. Refuse if there is none."""
    git = Git(folder, DIRECT)
    is_name = Path(folder, ".git").exists() and not git.attempt("check-ref-format", f"refs/heads/{name}").returncode
    if is_name and not name.startswith("-"):
        for ref in (f"refs/heads/{name}", *(f"refs/remotes/{remote}/{name}" for remote in git.run("remote").split())):
            if git.commit(ref):
                return ref
    raise Invalid(sentences.NO_BRANCH % name)


def _named_base(git: Git, worktree: Worktree) -> str:
    name = Task.objects.filter(pk=worktree.task_id or "").values_list("base_branch", flat=True).first()
    if name and (ref := require_branch(git.folder, name)).startswith("refs/remotes/"):
        git.run("branch", "--track", name, ref)
    return name or ""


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
