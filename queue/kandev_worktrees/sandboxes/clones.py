"""Takes a task's folder into its sandbox, and out again when the workspace's sandbox is turned off."""

import os
from collections.abc import Iterator
from pathlib import Path

from django.conf import settings

from kandev.core.errors import Conflict
from kandev.core.files import write_whole
from kandev.core.scratch import remove_folder
from kandev.core.text import new_id
from kandev_execution.bubblewrap import SandboxUnavailable, require_sandbox
from kandev_execution.executors import DIRECT
from kandev_git import git_settings
from kandev_git.checkpoints.store import CHECKPOINTS, refs_of
from kandev_git.clones import add_lines, common_folder, copy_rules, draft_clone, object_folders, stashes
from kandev_git.commands import Git, GitFailed
from kandev_git.hook_files import hooks_setting
from kandev_git.ref_files import RefFiles
from kandev_git.submodule_checkout import KEYS
from kandev_tasks.models import Workspace
from kandev_worktrees import sentences
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandbox_layout import FOLDER, Layout
from kandev_worktrees.sandbox_policy import SandboxPolicy
from kandev_worktrees.sandboxes.exchange import (
    BORROWS_STORE,
    STORE,
    exchange,
    fetch_out,
    fill_new_clone,
    inside_of,
    outside_of,
    reset_outer_index,
    store_lock,
    take_outside_commits,
    trusted_of,
    try_exchange,
)
from kandev_worktrees.sandboxes.hook_copies import copy_hooks, hooks_copy


def apply_policy(worktree: Worktree, policy: SandboxPolicy) -> list[str]:
    """Move the folder into its sandbox or out of it, if it is on the wrong side. Return notices for the task."""
    notices: list[str] = []
    if policy.is_on:
        require_sandbox()
    elif worktree.sandboxed and Layout.of(worktree).has_clone:
        notices = _leave(worktree)
    if worktree.sandboxed != policy.is_on:
        if policy.is_on and worktree.path and worktree.is_on_disk:
            _make_clone(worktree)
        worktree.write(sandboxed=policy.is_on)
    return notices


def update_sandbox(worktree: Worktree, workspace: Workspace) -> None:
    """Bring the sandbox's settings, hooks and refs up to date. The folder must exist."""
    if not worktree.sandboxed:
        return
    layout = Layout.of(worktree)
    if worktree.path:
        # As when the folder alone was brought along after a restore.
        if not layout.has_clone:
            _make_clone(worktree)
        filters = _write_settings(outside_of(worktree), layout)
        copy_rules(Path(layout.read_note("common")), trusted_of(worktree).store, _keys(outside_of(worktree)))
        copy_hooks(worktree)
    else:
        filters = _prepare_in_place(Path(workspace.path), layout)
    try_exchange(worktree, every_ref=True)
    if filters != (layout.read_note("tried") or {}):
        inside = Git(worktree.path or workspace.path, executor=worktree.executor)
        # Many machines set up Git LFS for every repository, and few repositories have used it.
        unused = () if Path(layout.read_note("common"), "lfs").exists() else ("lfs",)
        git_settings.try_filters(inside, (name for name in git_settings.filters_in(filters) if name not in unused))
        layout.write_note("tried", filters)


def add_confined_worktree(repository: Git, worktree: Worktree) -> None:
    """Add it, and check its files out inside, since the branch may have an agent's attributes and filter scripts."""
    # Locked until it has its files, which marks it as half made.
    repository.run("worktree", "add", "--quiet", "--no-checkout", "--lock", worktree.path, worktree.branch)
    layout = Layout.of(worktree)
    is_new = not layout.has_clone
    carried = _make_clone(worktree) if is_new else _write_settings(repository, layout)
    filters = git_settings.filters_in(carried)
    for leftover in ("index", "index.lock"):
        (layout.clone / leftover).unlink(missing_ok=True)
    inside = inside_of(worktree)
    if not is_new:
        # The clone has outlasted an earlier folder.
        take_outside_commits(inside, repository, worktree, layout)
    # A worker for each core saves a third of the time. They write last, and a filter may need a tracked script.
    workers = 0 if is_new and {*filters} <= {"lfs"} else 1
    settings = ("-c", f"checkout.workers={workers}", "-c", "core.ignoreStat=false")
    try:
        inside.run(*settings, "reset", "--quiet", "--hard", "--no-recurse-submodules")
    except GitFailed as error:
        failed = next((name for name in filters if f"filter {name} " in str(error) or f"'{name}'" in str(error)), None)
        raise git_settings.FilterFailed(failed, error) if failed else error from None
    if is_new:
        # No agent has had this index yet, and with its times the first snapshot need not read every file.
        trusted_of(worktree).adopt_index()
    reset_outer_index(worktree)
    repository.run("worktree", "unlock", worktree.path)


def _leave(worktree: Worktree) -> list[str]:
    """Fetch the clone's refs out. It stays until the folder goes, since submodules may have git folders in it."""
    layout, notices = Layout.of(worktree), []
    if worktree.is_on_disk:
        folder = outside_of(worktree).at(worktree.path)
        try:
            _fetch_all(worktree, folder)
        except Conflict as error:
            notices.append(sentences.LEFT_SANDBOX % {"folder": layout.clone, "cause": error})
        folder.run("read-tree", "HEAD")
    layout.pointer.unlink()
    return notices


def _fetch_all(worktree: Worktree, folder: Git) -> None:
    exchange(worktree)
    inside = inside_of(worktree)
    for name, commit in _own_refs(inside, worktree):
        fetch_out(worktree, commit).run("update-ref", name, commit)
    if (head := inside.commit("HEAD")) and head != folder.commit("HEAD"):
        fetch_out(worktree, head)
        folder.run("update-ref", "--no-deref", "HEAD", head)


def side_refs(inside: Git, worktree: Worktree) -> Iterator[tuple[str, str]]:
    """List a clone's own branches, tags and stashes, each by the branch name that it would get outside."""
    layout = Layout.of(worktree)
    shared = {
        f"refs/heads/{worktree.branch}",
        f"refs/heads/{worktree.base_branch}",
        *(layout.read_note("mirrored") or {}),
    }
    own = RefFiles(layout.clone)
    names: set[str] = set()
    for ref, key in own.under("refs/heads/", "refs/tags/").items():
        if ref not in shared and (commit := inside.commit(key)):
            name = f"{worktree.branch}-{ref.split('/', 2)[2].replace('/', '-')}"
            yield f"{name}-{commit[:8]}" if name in names else name, commit
            names.add(name)
    for commit in stashes(inside, "%H") if own.resolve("refs/stash")[1] else ():
        yield f"{worktree.branch}-stash-{commit[:8]}", commit


def _own_refs(inside: Git, worktree: Worktree) -> Iterator[tuple[str, str]]:
    yield from ((f"refs/heads/{name}", commit) for name, commit in side_refs(inside, worktree))
    layout = Layout.of(worktree)
    for folder in (layout.clone, layout.root / STORE):
        yield from ((f"{refs_of(worktree.path)}/{key}", key) for key in RefFiles(folder).under(CHECKPOINTS).values())


def remove_sandbox(repository: Git, worktree: Worktree) -> None:
    """Delete its clone, home and pins, once its folder is gone."""
    layout = Layout.of(worktree)
    if layout.root.exists():
        for name in ("start", "base", "work"):
            repository.attempt("update-ref", "-d", layout.pin(name))
        remove_folder(layout.root)
        store_lock(layout).unlink(missing_ok=True)


def sweep_sandboxes() -> None:
    """Delete the sandboxes of deleted tasks that had no worktree."""
    for root in list((settings.WORKTREES / FOLDER).glob("in-place-*")):
        if not Worktree.objects.filter(pk=root.name.removeprefix("in-place-")).exists():
            remove_folder(root)


def _make_clone(worktree: Worktree) -> dict[str, str]:
    """Make the agent's clone and Kandev's store, and return the settings of the clone's filters."""
    layout, folder = Layout.of(worktree), outside_of(worktree).at(worktree.path)
    draft, head = layout.root / "git.new", folder.tip(folder.branch()) or folder.commit("HEAD")
    draft_clone(draft, folder, common_folder(folder), _keys(outside_of(worktree)), layout.git_settings, worktree.branch)
    layout.write_note("adopted", [str(path) for path in [folder.own_folder() / "modules"] if path.is_dir()])
    for name in ("base", "branch", "mirrored", "tried", "hooks"):
        layout.write_note(name, None)
    filters = _write_settings(outside_of(worktree), layout)
    pins = {"start": head, "work": folder.tip(worktree.branch)}
    orders = "".join(f"update {layout.pin(name)} {commit or worktree.start_commit}\n" for name, commit in pins.items())
    folder.run("update-ref", "--stdin", stdin=orders)
    trusted_of(worktree)
    add_lines(draft, *BORROWS_STORE)
    fill_new_clone(draft, worktree)
    # An earlier time in the sandbox has left its clone.
    if os.path.lexists(layout.clone / "modules"):
        (layout.clone / "modules").rename(draft / "modules")
    if layout.clone.exists():
        layout.clone.rename(layout.root / f"git-{new_id()[:8]}")
    draft.rename(layout.clone)
    write_whole(layout.pointer, f"gitdir: {layout.clone}\n")
    return filters


def _write_settings(repository: Git, layout: Layout, *also: Path) -> dict[str, str]:
    """Write the sandbox's git settings, and return those of its filters."""
    carried, common = git_settings.carried_settings(repository), common_folder(repository)
    if hooks := hooks_setting(repository.folder):
        carried["core.hookspath"] = str(hooks_copy(layout)) if Path(hooks).is_absolute() else hooks
    write_whole(layout.git_settings, git_settings.as_file(carried))
    borrowed = [*object_folders(common / "objects"), common / "lfs/objects", _keys(repository), *also]
    borrowed += [*common.glob("modules/*/git-crypt"), *git_settings.pattern_files(carried)]
    layout.write_note("common", str(common))
    layout.write_note("borrowed", [str(path) for path in borrowed])
    return {name: value for name, value in carried.items() if name.startswith("filter.")}


def _prepare_in_place(folder: Path, layout: Layout) -> dict[str, str]:
    """Create .git if the workspace's folder lacks it, so that it can be mounted read-only, and copy the settings."""
    pointer = folder / ".git"
    if pointer.is_symlink():
        raise SandboxUnavailable(sentences.GIT_FOLDER_IS_LINK % pointer)
    layout.root.mkdir(parents=True, exist_ok=True)
    if not pointer.exists():
        pointer.mkdir(exist_ok=True)
    if pointer.is_dir() and not (pointer / "HEAD").exists():
        return {}
    git = Git(str(folder), DIRECT)
    return _write_settings(git, layout, common_folder(git))


def _keys(repository: Git) -> Path:
    return repository.own_folder() / KEYS
