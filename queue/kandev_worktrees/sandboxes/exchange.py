"""Brings the repository's branches into a task's clone, and the task's commits out of it.

The agent can forge git's output inside, so it is used outside only as the id of objects that have been checked.
"""

import contextlib
import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from kandev.core.database import release_connection
from kandev.core.errors import Conflict
from kandev_execution.executors import DIRECT
from kandev_git.checkpoints.store import CHECKPOINTS
from kandev_git.clones import add_lines, common_folder, draft_store
from kandev_git.commands import HOOKS_OFF, Git, GitFailed
from kandev_git.file_names import display_name
from kandev_git.git_settings import run_by_git
from kandev_git.history import first_unencrypted
from kandev_git.ref_files import OBJECT_ID, RefFiles
from kandev_git.snapshots import GITLINK
from kandev_git.submodule_checkout import KEYS
from kandev_git.transfer import copy_large_files
from kandev_git.trusted import TrustedGit
from kandev_worktrees import sentences
from kandev_worktrees.lock_paths import lock_path
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandbox_layout import Layout

logger = logging.getLogger(__name__)

STORE = "store"
# As a clone's objects name it, wherever the data folder is.
BORROWS_STORE = ("objects/info/alternates", [f"../../{STORE}/objects"])
# It names the ignored files that go into each new worktree, so a task that changed it could take more.
INCLUDE_FILE = ".worktreeinclude"


class Unencrypted(Conflict):
    code = "unencrypted"


def inside_of(worktree: Worktree) -> Git:
    return Git(worktree.path, executor=worktree.executor)


def outside_of(worktree: Worktree) -> Git:
    return Git(worktree.repository_path, DIRECT, HOOKS_OFF)


def exchange_lock(layout: Layout) -> FileLock:
    return FileLock(lock_path(layout.root.name))


def store_lock(layout: Layout) -> Path:
    return lock_path(f"{layout.root.name}.{STORE}")


def trusted_of(worktree: Worktree) -> TrustedGit:
    """Return the git that reads a sandboxed task's folder, and make its store if need be."""
    layout = Layout.of(worktree)
    git = TrustedGit(
        worktree.path,
        worktree.executor,
        store=layout.root / STORE,
        clone=layout.clone,
        lock=store_lock(layout),
        repository=outside_of(worktree),
        pins=layout.pin("").removesuffix("/"),
    )
    if not git.store.exists():
        release_connection()
        with FileLock(git.lock):
            if not git.store.exists():
                _make_store(git)
    return git


def _make_store(git: TrustedGit) -> None:
    draft, repository = git.store.with_suffix(".new"), git.repository
    folder = repository.at(git.folder) if Path(git.folder, ".git").exists() else repository
    draft_store(draft, folder, common_folder(repository), repository.own_folder() / KEYS)
    # A clone that is older than its store has the task's checkpoints.
    for commit in RefFiles(git.clone).under(CHECKPOINTS).values():
        with contextlib.suppress(GitFailed):
            replace(git, store=draft).copy_from_clone(commit)
    add_lines(git.clone, *BORROWS_STORE)
    draft.rename(git.store)


def exchange(worktree: Worktree, *, every_ref: bool = False, with_base: bool = True) -> None:
    """Sync the task's branch and the base, with no git run unless one has moved. `every_ref` syncs the rest too."""
    layout = Layout.of(worktree)
    if not (worktree.sandboxed and layout.has_clone and worktree.is_on_disk):
        return
    with exchange_lock(layout):
        shared, own = RefFiles(Path(layout.read_note("common"))), RefFiles(layout.clone)
        base, branch = worktree.base_branch, worktree.branch
        # Read first, so that a branch which moves during the exchange is synced next time.
        base_before, branch_before = shared.stamps(base), own.stamps(branch)
        if with_base and (every_ref or [base_before, own.stamps(base)] != layout.read_note("base")):
            inside, outside = inside_of(worktree), outside_of(worktree)
            _mirror_refs(inside, outside, layout)
            _update_base(inside, outside, worktree, own)
            layout.write_note("base", [base_before, own.stamps(base)])
        if [branch_before, shared.stamps(branch)] != layout.read_note("branch"):
            _exchange_branch(inside_of(worktree), outside_of(worktree), worktree, layout)
            layout.write_note("branch", [branch_before, shared.stamps(branch)])


def fill_new_clone(draft: Path, worktree: Worktree) -> None:
    """Give a new clone its refs, to save an exchange. No agent has had the draft yet, so git needs no sandbox."""
    layout, outside, own = Layout.of(worktree), outside_of(worktree), RefFiles(draft)
    shared, base, branch = RefFiles(Path(layout.read_note("common"))), worktree.base_branch, worktree.branch
    git = outside.at(worktree.path).having(GIT_DIR=str(draft))
    # Read first, so that a branch which moves meanwhile is synced later.
    base_before, branch_before = shared.stamps(base), shared.stamps(branch)
    with contextlib.suppress(GitFailed):
        _mirror_refs(git, outside, layout)
        _update_base(git, outside, worktree, own)
        layout.write_note("base", [base_before, own.stamps(base)])
        if own.tip(branch) == outside.tip(branch):
            layout.write_note("branch", [own.stamps(branch), branch_before])


def try_exchange(worktree: Worktree, *, every_ref: bool = False, with_base: bool = True) -> None:
    """Exchange, and only log a failure, since the agent may be the one to repair its clone."""
    try:
        exchange(worktree, every_ref=every_ref, with_base=with_base)
    except (Conflict, OSError) as error:
        logger.warning("Cannot fetch a task's work", extra={"operation": "exchange", "cause": str(error)})


def _mirror_refs(inside: Git, outside: Git, layout: Layout) -> None:
    """Copy in tags and remote branches by their own names, and the user's branches as workspace/NAME."""
    refs, before = {}, layout.read_note("mirrored") or {}
    listing = outside.run(
        "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags"
    )
    for line in filter(None, listing.split("\n")):
        commit, name = line.split(" ", 1)
        if not name.startswith(("refs/heads/kandev/", "refs/heads/kandev-")):
            refs[name.replace("refs/heads/", "refs/remotes/workspace/", 1)] = commit
    if refs != before:
        # Deletions go first, since a branch `a` may have made way for `a/b`.
        gone = [f"delete {name}\n" for name in before if name not in refs]
        moved = [f"update {name} {commit}\n" for name, commit in refs.items() if before.get(name) != commit]
        for orders in filter(None, (gone, moved)):
            inside.attempt("update-ref", "--no-deref", "--stdin", stdin="".join(orders))
        layout.write_note("mirrored", refs)


def _update_base(inside: Git, outside: Git, worktree: Worktree, own: RefFiles) -> None:
    name, layout = worktree.base_branch, Layout.of(worktree)
    base, copy = outside.tip(name), own.tip(name)
    if base == copy:
        return
    # The agent has checked its copy out, or has committed to it. That is its own work, and gets a name of its own.
    if copy and (own.branch() == name or copy != outside.commit(layout.pin("base"))):
        inside.run("branch", "--move", "--force", name, f"{name}-{copy[:8]}")
    if base:
        outside.run("update-ref", layout.pin("base"), base)
    inside.run("update-ref", "--no-deref", *([f"refs/heads/{name}", base] if base else ["-d", f"refs/heads/{name}"]))


def take_outside_commits(inside: Git, outside: Git, worktree: Worktree, layout: Layout) -> bool:
    """Move the clone's branch to where a person has moved it outside, unless the agent has committed too."""
    last, theirs = outside.commit(layout.pin("work")), outside.tip(worktree.branch)
    if not last or theirs in ("", last) or RefFiles(layout.clone).tip(worktree.branch) != last:
        return False
    inside.run("update-ref", f"refs/heads/{worktree.branch}", theirs, last)
    outside.run("update-ref", layout.pin("work"), theirs)
    return True


def _exchange_branch(inside: Git, outside: Git, worktree: Worktree, layout: Layout) -> None:
    ref = f"refs/heads/{worktree.branch}"
    ours, theirs = RefFiles(layout.clone).tip(worktree.branch), outside.tip(worktree.branch)
    if not ours or ours == theirs:
        return
    # A person has committed in the folder, outside the sandbox.
    if theirs and theirs != outside.commit(layout.pin("work")):
        if take_outside_commits(inside, outside, worktree, layout):
            inside.run("reset", "--quiet")
            return
        outside.run("branch", "--force", f"{worktree.branch}-{theirs[:8]}", theirs)
    # It stays inside, where the agent can amend it. Merge and push refuse it by name.
    with contextlib.suppress(Unencrypted):
        fetch_out(worktree, ours)
        orders = f"update {ref} {ours} {theirs or '0' * len(ours)}\nupdate {layout.pin('work')} {ours}\n"
        outside.run("update-ref", "--stdin", stdin=orders)
        reset_outer_index(worktree)


def reset_outer_index(worktree: Worktree) -> None:
    """Reset the index that a person's own git uses in the folder. This reads no file there, and so runs no filter."""
    git = outside_of(worktree).at(worktree.path)
    git.run("read-tree", "HEAD")
    # `git status` would go into each, and obey the settings that the agent has left there.
    inner = [entry.split("\t", 1)[1] for entry in git.items("ls-files", "--stage", "-z") if entry.startswith(GITLINK)]
    if inner:
        git.run("update-index", "--assume-unchanged", "-z", "--stdin", stdin="".join(f"{name}\0" for name in inner))


def fetch_out(worktree: Worktree, commit: str, tree: str = "") -> Git:
    """Put a commit from the task's folder, and a tree on top of it, into the repository.

    Returns the git with which to go on: it has the user's own settings and the repository's own branches.
    """
    if not worktree.sandboxed:
        return inside_of(worktree)
    if not all(map(OBJECT_ID.fullmatch, [commit, tree or commit])):
        raise GitFailed(sentences.NO_COMMIT)
    git = trusted_of(worktree)
    if tree:
        # A tree that a hook has changed is only in the clone.
        maker = git.inside if git.attempt("cat-file", "-e", tree).returncode else git
        return fetch_out(worktree, maker.write_scratch_commit(tree, commit))
    git.copy_to_repository(commit)
    copy_large_files(git.clone, Path(Layout.of(worktree).read_note("common")))
    # By the attributes of the user's checkout, since the agent can change its own.
    if name := first_unencrypted(git.repository, commit):
        raise Unencrypted(sentences.COMMIT_UNENCRYPTED % display_name(name))
    return git.repository


def refuse_git_commands(worktree: Worktree, incoming: Collection[str]) -> None:
    """Refuse files that git would run or obey as soon as they were in the user's checkout."""
    if not worktree.sandboxed:
        return
    if INCLUDE_FILE in incoming:
        raise Conflict(sentences.CHANGES_INCLUDES % {"file": INCLUDE_FILE, "branch": worktree.branch})
    if names := run_by_git(outside_of(worktree), sorted(incoming)):
        raise Conflict(sentences.CHANGES_GIT_FILES % {"file": display_name(names[0]), "branch": worktree.branch})
