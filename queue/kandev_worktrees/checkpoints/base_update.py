"""Brings a task's base into its branch. As a restore to the merged files, it survives a kill and can be undone."""

from collections.abc import Callable

from kandev.core.accounts import User
from kandev_git.checkpoints.restore_plan import Plan
from kandev_git.checkpoints.store import Part
from kandev_git.rollback import changes_between
from kandev_git.snapshots import GITLINK, Snapshot
from kandev_worktrees import sentences
from kandev_worktrees.checkpoints.restore import Job, claim_files
from kandev_worktrees.diff_status import diff_status_of
from kandev_worktrees.merges import ChangesMoved, Committed, commit_work, merge_into_task
from kandev_worktrees.models import Checkpoint, Worktree
from kandev_worktrees.task_files import has_commit, reader_of


def update_from_base(worktree: Worktree, by: User | None, source: str = "") -> Checkpoint | None:
    """Merge the base in, or return None if the task has it. A conflict raises `MergeConflict`, and changes nothing.

    `source` is a remote's ref to take in place of the base.
    """
    ref = source or f"refs/heads/{worktree.base_branch}"
    base = ref.split("/", 2)[2]
    if base and has_commit(worktree, ref):
        return None
    with claim_files(worktree, Checkpoint.Kind.UPDATE) as job:
        _merge_in(job, commit_work(job.worktree, by, job.checkpoint.task.title), ref)
        job.confirm(sentences.UPDATED % base, f"Your work was committed, and {base} was merged in.")
    return job.checkpoint


def update_to_land(
    worktree: Worktree, by: User | None, state: str, message: str, on_updated: Callable[[str], None]
) -> bool:
    """Take the base into files of this state, and return False if they have it. `message` is for a commit of them.

    `on_updated` gets their new state before the update is confirmed, unless something else changed them too.
    Work with no commits of its own stays uncommitted, so that it lands as one commit, and only once it has passed.
    """
    base, git = worktree.base_branch, reader_of(worktree)
    if has_commit(worktree, ref := f"refs/heads/{base}"):
        return False
    with claim_files(worktree, Checkpoint.Kind.UPDATE) as job:
        task = job.checkpoint.task
        work = commit_work(job.worktree, by, message.strip() or task.title, state)
        # Only the index knows that a file was added although git ignores it. A sandbox's is never asked.
        is_forced = not worktree.sandboxed and git.items(
            "ls-files", "-z", "--cached", "--ignored", "--exclude-standard"
        )
        tree = _merge_in(job, work, ref, commits=bool(is_forced) or not work.git.has(ref, work.head))
        differences = changes_between(git, tree, job.after.parts[""].tree)
        if all(GITLINK in (each.old_mode, each.new_mode) or each.name in job.after.left_out for each in differences):
            on_updated(diff_status_of(task).state)
        job.confirm(sentences.UPDATED % base, f"The latest {base} was merged into your work.")
    return True


def _merge_in(job: Job, work: Committed, ref: str, *, commits: bool = True) -> str:
    """Give the task the files of its work merged with `ref`, and return their tree."""
    theirs = work.git.commit(ref)
    merged = merge_into_task(work.git, job.worktree, work.commit, theirs, f"Merge {ref.split('/', 2)[2]}")
    tree, head = work.git.run("rev-parse", f"{merged}^{{tree}}"), merged if commits else theirs

    def plans(files: Snapshot) -> dict[str, Plan]:
        if files.state != work.state:
            raise ChangesMoved
        # From the commit, which has the files that are too large for a checkpoint.
        changes = changes_between(files.git, work.commit, tree)
        return {"": Plan(files, changes, Part(tree, head, files.branch, merged), is_new_commit=head != theirs)}

    job.run(plans)
    return tree
