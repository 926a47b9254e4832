"""Brings a task's base into its branch. As a restore to the merged files, it survives a kill and can be undone."""

from kandev.core.accounts import User
from kandev_git.rollback import changes_between
from kandev_git.snapshots import Snapshot
from kandev_worktrees import sentences
from kandev_worktrees.checkpoints.restore import claim_files
from kandev_worktrees.checkpoints.restore_plan import Plan
from kandev_worktrees.folders import git_in
from kandev_worktrees.merges import ChangesMoved, commit_work, merge_into_task
from kandev_worktrees.models import Checkpoint, Worktree
from kandev_worktrees.saved_files.store import Part


def update_from_base(worktree: Worktree, by: User | None, source: str = "") -> Checkpoint | None:
    """Merge the base in, or return None if the task has it. A conflict raises `MergeConflict`, and changes nothing.

    `source` is a remote's ref to take in place of the base.
    """
    ref = source or f"refs/heads/{worktree.base_branch}"
    base = ref.split("/", 2)[2]
    if base and git_in(worktree).has("HEAD", ref):
        return None
    with claim_files(worktree, Checkpoint.Kind.UPDATE) as job:
        work = commit_work(job.worktree, by, job.checkpoint.task.title)
        theirs = work.git.commit(ref)
        merged = merge_into_task(work.git, job.worktree, work.commit, theirs, f"Merge {base}")
        tree = work.git.run("rev-parse", f"{merged}^{{tree}}")

        def plans(files: Snapshot) -> dict[str, Plan]:
            if files.state != work.state:
                raise ChangesMoved
            # From the commit, which has the files that are too large for a checkpoint.
            changes = changes_between(files.git, work.commit, tree)
            return {"": Plan(files, changes, Part(tree, merged, files.branch, merged), is_new_commit=merged != theirs)}

        job.run(plans)
        job.confirm(sentences.UPDATED % base, f"Your work was committed, and {base} was merged in.")
    return job.checkpoint
