"""Brings the repository's branches into a task's clone, and the task's commits out of it.

The agent can forge git's output inside, so it is used outside only as the id of objects that have been checked.
"""

import contextlib
import hashlib
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from django.conf import settings
from filelock import FileLock

from kandev.core.errors import Conflict
from kandev_execution.executors import DIRECT
from kandev_git.commands import HOOKS_OFF, Git, GitFailed
from kandev_git.file_names import display_name
from kandev_git.git_settings import run_by_git
from kandev_git.snapshots import GITLINK
from kandev_worktrees import sentences
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandbox_layout import Layout

logger = logging.getLogger(__name__)

OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
ENCRYPTED = b"\0GITCRYPT\0"
# It names the ignored files that go into each new worktree, so a task that changed it could take more.
INCLUDE_FILE = ".worktreeinclude"


class Unencrypted(Conflict):
    code = "unencrypted"


def inside_of(worktree: Worktree) -> Git:
    return Git(worktree.path, executor=worktree.executor)


def outside_of(worktree: Worktree) -> Git:
    return Git(worktree.repository_path, DIRECT, HOOKS_OFF)


def exchange_lock(layout: Layout) -> FileLock:
    return FileLock(settings.WORKTREES / ".locks" / layout.root.name)


def exchange(worktree: Worktree, *, every_ref: bool = False) -> None:
    """Sync the base and the task's branch, with no git run unless one has moved. `every_ref` syncs the rest too."""
    layout = Layout.of(worktree)
    if not (worktree.sandboxed and layout.has_clone and worktree.is_on_disk):
        return
    with exchange_lock(layout):
        common, base, own = Path(layout.read_note("common")), worktree.base_branch, worktree.branch
        # Read first, so that a branch which moves during the exchange is synced next time.
        sources = [_ref_stamps(common, base), _ref_stamps(layout.clone, own)]
        has_moved = [*sources, _ref_stamps(layout.clone, base), _ref_stamps(common, own)] != layout.read_note("seen")
        if has_moved or every_ref:
            inside, outside = inside_of(worktree), outside_of(worktree)
            _mirror_refs(inside, outside, layout)
        if has_moved:
            _update_base(inside, outside, worktree, layout)
            _exchange_branch(inside, outside, worktree, layout)
            layout.write_note("seen", [*sources, _ref_stamps(layout.clone, base), _ref_stamps(common, own)])


def fill_new_clone(draft: Path, worktree: Worktree) -> None:
    """Give a new clone its refs, to save an exchange. No agent has had the draft yet, so git needs no sandbox."""
    layout, outside = Layout.of(worktree), outside_of(worktree)
    common, base, own = Path(layout.read_note("common")), worktree.base_branch, worktree.branch
    git = outside.at(worktree.path).having(GIT_DIR=str(draft))
    # Read first, so that a branch which moves meanwhile is synced later.
    base_before, own_before = _ref_stamps(common, base), _ref_stamps(common, own)
    with contextlib.suppress(GitFailed):
        _mirror_refs(git, outside, layout)
        _update_base(git, outside, worktree, layout)
        if git.tip(own) == outside.tip(own):
            layout.write_note("seen", [base_before, _ref_stamps(draft, own), _ref_stamps(draft, base), own_before])


def try_exchange(worktree: Worktree, *, every_ref: bool = False) -> None:
    """Exchange, and only log a failure, since the agent may be the one to repair its clone."""
    try:
        exchange(worktree, every_ref=every_ref)
    except (Conflict, OSError) as error:
        logger.warning("Cannot fetch a task's work", extra={"operation": "exchange", "cause": str(error)})


def _ref_stamps(git_folder: Path, branch: str) -> list[int]:
    """Return the inodes and times of the files that git replaces when it moves this branch."""
    found = []
    for name in (f"refs/heads/{branch}", "packed-refs", "reftable/tables.list"):
        with contextlib.suppress(OSError):
            stat = (git_folder / name).lstat()
            found += [stat.st_ino, stat.st_ctime_ns]
    return found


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


def _update_base(inside: Git, outside: Git, worktree: Worktree, layout: Layout) -> None:
    name = worktree.base_branch
    base, copy = outside.tip(name), inside.tip(name)
    if base == copy:
        return
    # The agent has checked its copy out, or has committed to it. That is its own work, and gets a name of its own.
    if copy and (inside.branch() == name or copy != outside.commit(layout.pin("base"))):
        inside.run("branch", "--move", "--force", name, f"{name}-{copy[:8]}")
    if base:
        outside.run("update-ref", layout.pin("base"), base)
    inside.run("update-ref", "--no-deref", *([f"refs/heads/{name}", base] if base else ["-d", f"refs/heads/{name}"]))


def take_outside_commits(inside: Git, outside: Git, worktree: Worktree, layout: Layout) -> bool:
    """Move the clone's branch to where a person has moved it outside, unless the agent has committed too."""
    last, theirs = outside.commit(layout.pin("work")), outside.tip(worktree.branch)
    if not last or theirs in ("", last) or inside.tip(worktree.branch) != last:
        return False
    inside.run("update-ref", f"refs/heads/{worktree.branch}", theirs, last)
    outside.run("update-ref", layout.pin("work"), theirs)
    return True


def _exchange_branch(inside: Git, outside: Git, worktree: Worktree, layout: Layout) -> None:
    ref = f"refs/heads/{worktree.branch}"
    ours, theirs = inside.tip(worktree.branch), outside.tip(worktree.branch)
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
    inside, outside = inside_of(worktree), outside_of(worktree)
    if not worktree.sandboxed:
        return inside
    if not all(map(OBJECT_ID.fullmatch, [commit, tree or commit])):
        raise GitFailed(sentences.NO_COMMIT)
    if tree:
        return fetch_out(worktree, inside.write_scratch_commit(tree, commit))
    whole = ("rev-list", "--quiet", "--objects", commit, "--not", "--branches", "--")
    if outside.attempt(*whole).returncode:
        shared = {outside.commit(Layout.of(worktree).pin(name)) for name in ("start", "base", "work")} - {""}
        with tempfile.TemporaryFile(dir=Layout.of(worktree).root) as pack:
            wanted = "".join([f"{commit}\n", *(f"^{each}\n" for each in shared)])
            inside.run("pack-objects", "--quiet", "--revs", "--local", "--stdout", stdin=wanted, into=pack)
            pack.seek(0)
            # --strict refuses what is malformed, and such names as .git and .. in a tree.
            outside.run("index-pack", "--strict", "--stdin", stdin=pack)
        outside.run(*whole)
    _copy_large_files(worktree)
    _require_encrypted(outside, commit)
    return outside


def refuse_git_commands(worktree: Worktree, incoming: Collection[str]) -> None:
    """Refuse files that git would run or obey as soon as they were in the user's checkout."""
    if not worktree.sandboxed:
        return
    if INCLUDE_FILE in incoming:
        raise Conflict(sentences.CHANGES_INCLUDES % {"file": INCLUDE_FILE, "branch": worktree.branch})
    if names := run_by_git(outside_of(worktree), sorted(incoming)):
        raise Conflict(sentences.CHANGES_GIT_FILES % {"file": display_name(names[0]), "branch": worktree.branch})


def _copy_large_files(worktree: Worktree) -> None:
    """Copy out the clone's Git LFS objects, each checked against the SHA-256 that names it."""
    layout, executor = Layout.of(worktree), worktree.executor
    store = Path(layout.read_note("common"), "lfs/objects")
    for path in layout.clone.glob("lfs/objects/??/??/" + "[0-9a-f]" * 64):
        target = store / path.name[:2] / path.name[2:4] / path.name
        if target.exists():
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError), tempfile.NamedTemporaryFile(dir=store) as copy:
            with executor.open(path) as source:
                shutil.copyfileobj(source, copy)
            copy.seek(0)
            if hashlib.file_digest(copy, "sha256").hexdigest() == path.name:
                os.link(copy.name, target)


def _require_encrypted(outside: Git, commit: str) -> None:
    """Refuse plain text by the attributes of the user's checkout, since the agent can change its clone's."""
    log = ("log", "--raw", "-z", "-c", "--no-abbrev", "--no-renames", "--no-show-signature", "--format=")
    items = [item for item in outside.items(*log, commit, "--not", "--branches", "--remotes", "--") if item]
    written: dict[str, set[str]] = {}
    for details, name in zip(items[::2], items[1::2], strict=True):
        # The parents' modes and then its own, their blobs and then its own, and a status.
        fields = details.lstrip("\n:").split()[:-1]
        if fields[len(fields) // 2 - 1].startswith("100"):
            written.setdefault(name, set()).add(fields[-1])
    for name, used in outside.filters_of(written).items():
        for blob in written[name] if used.startswith("git-crypt") else ():
            if outside.attempt("cat-file", "blob", blob).stdout[: len(ENCRYPTED)] not in (ENCRYPTED, b""):
                raise Unencrypted(sentences.COMMIT_UNENCRYPTED % display_name(name))
