"""Makes a folder's files and branches those of a checkpoint."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from kandev.core.errors import Conflict
from kandev_git import sentences
from kandev_git.checkpoints.details import folders_of, restore_details
from kandev_git.checkpoints.moved_files import find_moved, move_back
from kandev_git.checkpoints.store import Part, pin
from kandev_git.commands import Git
from kandev_git.file_names import display_name, first_few
from kandev_git.rollback import ABSENT, Change, changes_between
from kandev_git.snapshots import GITLINK, LARGE_BYTES, Snapshot

# In a reflog, the entries for commits that were made here, and not just moved to.
MADE_HERE = r"^(commit|kandev|cherry-pick|revert|am)|\((pick|reword|edit|squash|fixup|continue)\)|Merge made"


class CannotRestore(Conflict):
    code = "cannot_restore"


class NotSaved(CannotRestore):
    def __init__(self, names: list[str]) -> None:
        named = [display_name(name) for name in names[:50]]
        super().__init__(sentences.WOULD_OVERWRITE % first_few(named), files=named)


class Names:
    """Files and folders, for asking what lies in them and what lies around them."""

    def __init__(self, names: Iterable[str]) -> None:
        self.own = {name.removesuffix("/") for name in names}
        self.folders = {folder for name in self.own for folder in folders_of(name)}

    def cover(self, name: str) -> bool:
        return name in self.own or not self.own.isdisjoint(folders_of(name))


@dataclass
class Plan:
    """The changes to make in one repository of the folder."""

    files: Snapshot
    changes: list[Change]
    # None leaves the branch alone.
    target: Part | None = None
    # Kandev has just made the target's commit. Once it is pushed, no undo may rewind it.
    is_new_commit: bool = False
    # What the target did not save: where it stays, and where it goes back to if it was moved.
    spared: Names = field(default_factory=lambda: Names([]))
    moved: dict[str, str] = field(default_factory=dict)

    def carry_out(self, top: str, prefix: str, now: Part) -> None:
        if self.changes:
            self._write_changes()
        move_back(top, prefix, self.moved)
        if self.target:
            restore_details(
                top,
                prefix,
                self.files,
                now=now.details,
                goal=self.target.details,
                written={change.name for change in self.changes},
                is_spared=self.spared.cover,
            )

    def _write_changes(self) -> None:
        git = self.files.git
        with git.on_spare_index() as spare:
            # Removals first, since a file may make way for a folder.
            ordered = sorted(self.changes, key=lambda change: change.new_mode != ABSENT)
            entries = "".join(f"{change.new_mode} {change.new_blob}\t{change.name}\0" for change in ordered)
            spare.run("update-index", "-z", "--index-info", stdin=entries)
            goal = spare.run("write-tree")
        # Then git refuses a file that has changed since the snapshot, but not one that was only touched.
        git.attempt("update-index", "-q", "--refresh")
        git.run("read-tree", "-m", "-u", "--no-recurse-submodules", "--no-sparse-checkout", self.files.tree, goal)


def plan_for(top: str, prefix: str, files: Snapshot, target: Part) -> Plan:
    """Plan the restore. A file that the checkpoint could not save, such as one that was ignored then, stays."""
    changes = changes_between(files.git, files.tree, target.tree)
    moved = find_moved(top, prefix, files, target, [each.name for each in changes if each.new_mode == ABSENT])
    spared = Names([*target.unsaved(files.git), *moved])
    changes = [each for each in changes if each.new_mode != ABSENT or not spared.cover(each.name)]
    return Plan(files, changes, target, spared=spared, moved=moved)


def add_overwritten_files(plan: Plan, prefix: str) -> None:
    """Add to the snapshot each ignored file that the plan replaces, or refuse if something cannot be added."""
    files, folder = plan.files, Path(plan.files.git.folder)
    ignored, beyond = Names(files.ignored), Names([*files.left_out, *files.inner])
    going = {change.name for change in plan.changes if change.new_mode == ABSENT}
    taken: list[str] = []
    refused: list[str] = []
    for change in plan.changes:
        name, path = change.name, folder / change.name
        if change.new_mode == GITLINK or (change.old_mode == GITLINK and change.new_mode == ABSENT):
            continue
        is_file = path.is_symlink() or path.is_file()
        in_the_way = [each for each in folders_of(name) if each not in going and _is_no_folder(folder / each)]
        if beyond.cover(name) or in_the_way:
            refused += in_the_way or [name]
        elif change.new_mode != ABSENT and (name in beyond.folders or name in ignored.folders):
            refused.append(f"{name}/")
        elif ignored.cover(name) and os.path.lexists(path):
            (taken if is_file and path.lstat().st_size <= LARGE_BYTES else refused).append(name)
    if refused:
        raise NotSaved([prefix + name for name in dict.fromkeys(refused)])
    if taken:
        files.add_ignored(taken)


def _is_no_folder(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def move_branch(git: Git, top: str, base: str, plan: Plan, target: Part, published: list[str]) -> bool:
    """Check out the target's commit, and leave the files. False if that would rewind what was pushed or merged."""
    now, branch = plan.files, target.branch
    if branch != now.branch and (branch == base or _is_checked_out(git, branch)):
        branch = ""
    tip = git.tip(branch)
    if not target.head or (tip and not _may_rewind(git, tip, target.head, published)):
        return target.head == now.head
    if tip and tip != now.head:
        pin(git, top, tip)
    ref = f"refs/heads/{branch}" if branch else "HEAD"
    reason = "kandev: commit" if plan.is_new_commit else "restore: a checkpoint"
    git.run("update-ref", "-m", reason, "--no-deref", ref, target.head)
    if branch:
        git.run("symbolic-ref", "HEAD", ref)
    return True


def _is_checked_out(git: Git, branch: str) -> bool:
    return bool(branch and git.run("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}"))


def _may_rewind(git: Git, tip: str, goal: str, published: list[str]) -> bool:
    """Tell whether no published commit would go, other than the base's. `published` names those that others have."""
    dropped = set(git.run("rev-list", tip, f"^{goal}", "--").split())
    if not dropped:
        return True
    others = "".join(f"^{commit}\n" for commit in published)
    private = git.run("rev-list", "--ignore-missing", "--stdin", tip, f"^{goal}", stdin=others).split()
    shared = dropped.difference(private)
    if not shared:
        return True
    log = ("log", "--walk-reflogs", "--no-show-signature", "--format=%H", "HEAD")
    made_here = git.run(*log, "--extended-regexp", f"--grep-reflog={MADE_HERE}", "--").split()
    return bool(git.run(*log, "-1", "--")) and shared.isdisjoint(made_here)


def reset_index(git: Git) -> None:
    """Reset the index, and end any merge or rebase that the undone turns had begun."""
    for command in ("rebase", "cherry-pick"):
        git.attempt(command, "--quit")
    git.run("reset", "--quiet")
