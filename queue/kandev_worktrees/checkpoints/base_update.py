"""Brings a task's base into its branch. As a restore to the merged files, it survives a kill and can be undone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kandev.core.accounts import User
from kandev_git.checkpoints.restore_plan import Plan
from kandev_git.checkpoints.store import Part
from kandev_git.rollback import changes_between
from kandev_git.snapshots import GITLINK, Snapshot
from kandev_git.submodule_checkout import fetch_commit
from kandev_tasks.models import Task
from kandev_worktrees import sentences
from kandev_worktrees.changes import base_names
from kandev_worktrees.checkpoints.restore import Job, claim_files
from kandev_worktrees.diff_status import diff_status_of
from kandev_worktrees.lookups import worktrees_on_disk
from kandev_worktrees.merge_checks import naming_repository
from kandev_worktrees.merges import ChangesMoved, Committed, commit_work, merge_into_task
from kandev_worktrees.models import Checkpoint, Worktree
from kandev_worktrees.task_files import has_commit, lacks_base

FORCED = ("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")


@dataclass(frozen=True)
class Update:
    """One repository's work merged with another commit, beside its branch and its files."""

    work: Committed
    theirs: str
    merged: str
    tree: str
    # Where its branch goes.
    head: str

    def plans(self, files: Snapshot) -> Iterator[tuple[str, Plan]]:
        if files.state != self.work.state:
            raise ChangesMoved
        # From the commit, which has the files that are too large for a checkpoint.
        changes = changes_between(files.git, self.work.commit, self.tree)
        target = Part(self.tree, self.head, files.branch, self.merged)
        return self._with_submodules("", Plan(files, changes, target, is_new_commit=self.head != self.theirs))

    def _with_submodules(self, prefix: str, plan: Plan) -> Iterator[tuple[str, Plan]]:
        """Add one for each submodule that moves. Left as it is, it would count as the task's own change back."""
        yield self.work.worktree.prefix + prefix, plan
        for change in plan.changes:
            if change.new_mode == GITLINK and (inner := plan.files.inner.get(change.name)):
                name, commit = prefix + change.name, change.new_blob
                fetch_commit(self.work.git, name, inner.git, commit)
                target = Part(inner.git.tree_of(commit), commit, "", commit)
                changes = changes_between(inner.git, inner.tree, target.tree)
                yield from self._with_submodules(f"{name}/", Plan(inner, changes, target))


def update_from_base(worktree: Worktree, by: User | None, source: str = "") -> Checkpoint | None:
    """Merge the base in, or return None if the task has it. A conflict raises `MergeConflict`, and changes nothing.

    `source` is a remote's ref to take in place of the base.
    """
    ref = source or f"refs/heads/{worktree.base_branch}"
    base = ref.split("/", 2)[2]
    if base and has_commit(worktree, ref):
        return None
    with claim_files(worktree.task_id or "", Checkpoint.Kind.UPDATE) as job:
        [work] = commit_work(job.worktrees, by, job.checkpoint.task.title, only=[worktree])
        _carry_out(job, [_merge_in(work, ref)])
        job.confirm(sentences.UPDATED % base, f"Your work was committed, and {base} was merged in.")
    return job.checkpoint


def update_to_land(task: Task, by: User | None, state: str, message: str, on_updated: Callable[[str], None]) -> bool:
    """Take the bases into files of this state, and return False if they have them. `message` is for a commit of them.

    `on_updated` gets their new state before the update is confirmed, unless something else changed them too.
    Work with no commits of its own stays uncommitted, so that it lands as one commit, and only once it has passed.
    """
    if not (behind := [worktree for worktree in worktrees_on_disk(task) if lacks_base(worktree)]):
        return False
    with claim_files(task.pk, Checkpoint.Kind.UPDATE) as job:
        updates = []
        for work in commit_work(job.worktrees, by, message.strip() or task.title, state, only=behind):
            ref = f"refs/heads/{work.worktree.base_branch}"
            # Only the index knows that a file was added although git ignores it. A sandbox's is never asked.
            is_forced = not work.worktree.sandboxed and job.readers[work.worktree].items(*FORCED)
            updates.append(_merge_in(work, ref, commits=bool(is_forced) or not work.git.has(ref, work.head)))
        _carry_out(job, updates)
        if _is_as_planned(job, updates):
            on_updated(diff_status_of(task).state)
        bases = base_names(behind)
        job.confirm(sentences.UPDATED % bases, f"The latest {bases} was merged into your work.")
    return True


def _merge_in(work: Committed, ref: str, *, commits: bool = True) -> Update:
    theirs = work.git.commit(ref)
    with naming_repository(work.worktree):
        merged = merge_into_task(work.git, work.worktree, work.commit, theirs, f"Merge {ref.split('/', 2)[2]}")
    return Update(work, theirs, merged, work.git.tree_of(merged), merged if commits else theirs)


def _carry_out(job: Job, updates: list[Update]) -> None:
    job.run(lambda snapshots: dict(pair for each in updates for pair in each.plans(snapshots[each.work.worktree])))


def _is_as_planned(job: Job, updates: list[Update]) -> bool:
    """Tell whether nothing but the update has changed the files, in any repository."""
    trees = {each.work.worktree: each.tree for each in updates}
    for worktree in job.worktrees:
        prefix = worktree.prefix
        planned = trees.get(worktree) or updates[0].work.trees[worktree]
        for each in changes_between(job.readers[worktree], planned, job.after.parts[prefix].tree):
            if prefix + each.name not in job.after.left_out:
                return False
    return True
