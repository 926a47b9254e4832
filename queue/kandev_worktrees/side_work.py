"""Finds work that no merge would take and that goes with a task's folder: stashes, side branches and undone work."""

from collections.abc import Iterator

from kandev_execution.executors import DIRECT
from kandev_git.checkpoints.detail_store import DetailStore
from kandev_git.checkpoints.store import Part, Saved
from kandev_git.clones import stashes
from kandev_git.commands import Git
from kandev_git.file_names import display_name
from kandev_git.rollback import ABSENT, changes_between
from kandev_git.snapshots import Snapshot
from kandev_worktrees.models import Checkpoint, Worktree
from kandev_worktrees.sandbox_layout import Layout
from kandev_worktrees.sandboxes.clones import side_refs
from kandev_worktrees.sandboxes.exchange import outside_of, trusted_of


def _has_clone(worktree: Worktree) -> bool:
    return worktree.sandboxed and Layout.of(worktree).has_clone


def side_commits(worktree: Worktree) -> list[str]:
    """List a sandboxed task's commits that no branch has. Without a sandbox, its stashes and branches outlast it."""
    return [*_detached_outside(worktree), *_only_in_clone(worktree)] if _has_clone(worktree) else []


def _detached_outside(worktree: Worktree) -> list[str]:
    """List what a person has committed in the folder on no branch. The clone has a HEAD of its own."""
    git = outside_of(worktree).at(worktree.path)
    if not worktree.is_on_disk or git.attempt("symbolic-ref", "--quiet", "HEAD").returncode != 1:
        return []
    return git.subjects("HEAD", "--not", "--branches", "--remotes", "--tags")


def _only_in_clone(worktree: Worktree) -> list[str]:
    clone = str(Layout.of(worktree).clone)
    # The folder may have gone.
    git = Git(clone, worktree.executor, {"GIT_DIR": clone})
    if not (tips := sorted({commit for _name, commit in side_refs(git, worktree)})):
        return []
    merged = worktree.finished_merges().values_list("work", flat=True)
    kept = [*filter(None, [outside_of(worktree).tip(worktree.base_branch), git.tip(worktree.branch), *merged])]
    # Compared by tree, time and subject, since signing gives a commit another id.
    log = ("log", "-z", "--no-show-signature", "--ignore-missing", "--abbrev=8", "--format=%T %at %s%x00%h")
    known = set(git.items(*log, *kept, f"^{worktree.start_commit}", "--")[::2])
    own = git.items(*log, *tips, "--not", *kept, worktree.start_commit, "--remotes", "--")
    # A stash is kept as up to three commits, of which the first names it.
    parts = {commit[:8] for tip in stashes(git, "%P") for commit in tip.split()[1:]}
    return [
        display_name(f"{short} {likeness.split(' ', 2)[2]}")
        for likeness, short in zip(own[::2], own[1::2], strict=True)
        if likeness not in known and short[:8] not in parts
    ]


def undone_files(worktree: Worktree, files: Snapshot | None) -> list[str]:
    """List the files of which an undo or a discard took away a version that only its checkpoint has."""
    rows = Checkpoint.objects.filter(task=worktree.task_id or "").exclude(after="").order_by("pk")
    undos = [
        (Saved.loads(row.before), Saved.loads(row.after))
        for row in rows.filter(kind__in=[Checkpoint.Kind.RESTORE, Checkpoint.Kind.DISCARD])
    ]
    now = dict(files.walk()) if files else {}
    names: set[str] = set()
    for number, (before, after) in enumerate(undos, 1):
        if not any(before.is_like(later) for _before, later in undos[number:]):
            old, new = before.within(worktree.prefix), after.within(worktree.prefix)
            for prefix in old.keys() & new.keys() & {"", *now}:
                gone = _taken_away(worktree, prefix, old[prefix], new[prefix], now.get(prefix))
                names.update(display_name(prefix + name) for name in gone)
    return sorted(names)


def _taken_away(worktree: Worktree, prefix: str, before: Part, after: Part, now: Snapshot | None) -> Iterator[str]:
    git = now.git if now else trusted_of(worktree) if _has_clone(worktree) else Git(worktree.repository_path, DIRECT)
    if not git.commit(before.commit):
        return
    elsewhere = [after.tree, *([now.tree] if now else [])]
    if not prefix and before.head:
        base = git.tip(worktree.base_branch) or worktree.start_commit
        elsewhere += git.run("merge-base", before.head, base, ok=(0, 1)).split()
    differing = (changes_between(git, before.tree, tree) for tree in elsewhere)
    yield from set.intersection(*({each.name for each in found if each.old_mode != ABSENT} for found in differing))
    if before.tree == after.tree:
        old, new = (DetailStore.of(worktree.path).read_json(part.details) or {} for part in (before, after))
        yield from (name for name, (_mode, digest) in old.items() if digest not in ("", *new.get(name, [])))
