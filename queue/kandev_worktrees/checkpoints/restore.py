"""Undoing turns and discarding a file, by claim, act, confirm. Each saves a checkpoint first, and so can be undone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from django.utils.text import Truncator

from kandev.core.errors import Conflict
from kandev.core.rounds import failing_alone
from kandev.core.stored_text import joined
from kandev.core.text import storable
from kandev_git.checkpoints.restore_plan import (
    CannotRestore,
    NotSaved,
    Plan,
    add_overwritten_files,
    move_branch,
    plan_for,
    reset_index,
)
from kandev_git.checkpoints.store import Saved, save
from kandev_git.commands import Git, GitFailed, GitKilled
from kandev_git.file_names import display_name
from kandev_git.rollback import changes_between, clear_locks
from kandev_git.snapshots import GITLINK, Snapshot
from kandev_queue.queues import locked_queues
from kandev_sessions.models import Message
from kandev_tasks.models import Task
from kandev_worktrees import sentences
from kandev_worktrees.changes import changes_in
from kandev_worktrees.checkpoints.records import close_checkpoints, closing_fields, find_checkpoint, still_open, summary
from kandev_worktrees.diff_status import save_diff_status
from kandev_worktrees.file_lock import lock_files, unlock_files
from kandev_worktrees.folders import git_in
from kandev_worktrees.lookups import reread, worktree_of
from kandev_worktrees.merges import ChangesMoved
from kandev_worktrees.models import Checkpoint, Worktree
from kandev_worktrees.repository_lock import writing_to
from kandev_worktrees.sandboxes.exchange import try_exchange
from kandev_worktrees.task_files import files_of, reader_of

Kind = Checkpoint.Kind
# By the prefix of each repository in the folder.
Plans = dict[str, Plan]
MOST_TOLD = 30


@dataclass(frozen=True)
class Restored:
    # Restoring this one undoes it.
    checkpoint: Checkpoint
    # False if the branch has commits that were pushed or merged, and only the files were changed.
    branch_restored: bool = True


def restore_checkpoint(task: Task, checkpoint_id: str) -> Restored:
    """Put the files and the branch back as they were before that turn, restore or discard."""
    with claim_files(worktree_of(task), Kind.RESTORE) as job:
        checkpoint = find_checkpoint(task, checkpoint_id)
        target = Saved.loads(checkpoint.before)
        branch_restored = job.run(lambda files: _plans_for(job.worktree, files, target))
        notice = [_notice_of_undo(checkpoint)]
        if not branch_restored:
            notice.append(str(sentences.BRANCH_STAYS))
        if untouched := sorted(job.after.parts.keys() ^ target.parts.keys()):
            notice.append(sentences.REPOSITORIES_LEFT % ", ".join(untouched))
        commits = "" if branch_restored else " The commits stay, since they were pushed or merged."
        job.confirm(joined(" ", *notice), f"{_what_was_undone(checkpoint)}{commits}")
    return Restored(job.checkpoint, branch_restored)


def discard_file(task: Task, name: str, state: str = "") -> Restored:
    """Make one file what it is in the base. `state` is that of the changes that were shown."""

    def plans(files: Snapshot) -> Plans:
        shown = changes_in(job.worktree, files)
        if state and state != shown.state:
            raise ChangesMoved
        file = shown.find(name)
        if file.diff is None:
            raise NotSaved([name])
        part, prefix = dict(files.walk())[file.diff.prefix], file.diff.prefix
        changes = changes_between(part.git, part.tree, file.diff.old)
        own = [each for each in changes if prefix + each.name in (file.path, file.old_path)]
        if any(GITLINK in (each.old_mode, each.new_mode) for each in own):
            raise CannotRestore(sentences.NOT_A_FILE % name)
        return {prefix: Plan(part, own)}

    with claim_files(worktree_of(task), Kind.DISCARD) as job:
        job.run(plans)
        job.confirm(sentences.DISCARDED % name, "The user discarded the changes to a file.")
    return Restored(job.checkpoint)


def settle_restores() -> None:
    """Undo the restores whose server was killed. The sweep calls this."""
    locked = Worktree.objects.filter(task__files_locked_for=Task.FileLock.RESTORE)
    for worktree in list(locked):
        with failing_alone("restore"), writing_to(worktree.repository_path) as repository:
            _settle_abandoned(repository, worktree)


def _plans_for(worktree: Worktree, files: Snapshot, target: Saved) -> Plans:
    parts = {prefix: part for prefix, part in files.walk() if prefix in target.parts}
    for prefix, part in parts.items():
        if not part.git.commit(target.parts[prefix].commit):
            raise CannotRestore(sentences.CHECKPOINT_LOST % storable(part.git.folder))
    return {prefix: plan_for(worktree.path, prefix, part, target.parts[prefix]) for prefix, part in parts.items()}


def _prompt_of(checkpoint: Checkpoint) -> str:
    prompts = Message.objects.filter(session=checkpoint.session_id, turn_generation=checkpoint.turn_generation)
    return prompts.filter(kind=Message.Kind.PROMPT).values_list("text", flat=True).first() or ""


def _notice_of_undo(checkpoint: Checkpoint) -> str:
    if checkpoint.kind == Kind.RESTORE:
        return str(sentences.UNDO_UNDONE)
    if checkpoint.kind == Kind.DISCARD:
        return str(sentences.DISCARD_UNDONE)
    if checkpoint.kind == Kind.UPDATE:
        return str(sentences.UPDATE_UNDONE)
    if words := " ".join(_prompt_of(checkpoint)[:400].split()):
        turn = {"number": checkpoint.turn_generation, "prompt": Truncator(words).chars(80)}
        return sentences.TURN_UNDONE % turn
    return str(sentences.FILES_PUT_BACK)


def _what_was_undone(checkpoint: Checkpoint) -> str:
    if checkpoint.kind != Kind.TURN:
        return f"The user took back an earlier {'undo' if checkpoint.kind == Kind.RESTORE else checkpoint.kind}."
    text = _prompt_of(checkpoint)
    which = f"the prompt “{Truncator(text).chars(200)}”" if text else "an earlier prompt"
    return f"The user undid the work on {which} and all work since. The files are as they were before it."


class Job:
    """One restore, discard, update or commit, in a task whose files are locked for it."""

    after: Saved

    def __init__(self, repository: Git, worktree: Worktree, checkpoint: Checkpoint) -> None:
        self.repository, self.worktree, self.checkpoint = repository, worktree, checkpoint
        # The first moves the folder's branch and index, and the second has its checkpoints.
        self.git, self.reader = (
            replace(git, locks=repository.locks) for git in (git_in(worktree), reader_of(worktree))
        )
        self.names: list[str] = []

    def run(self, plans_for: Callable[[Snapshot], Plans], *, may_rewind: bool = False) -> bool:
        """Carry out the plans, and return whether each branch is now as planned. `may_rewind` even published work."""
        with files_of(self.worktree, keep=True, git=self.reader) as files:
            if (cut_off := still_open(self.checkpoint.task_id)).exists():
                close_checkpoints(cut_off, self.reader, save(self.worktree.path, files))
            plans = self._prepare_plans(files, plans_for)
            for plan in plans.values():
                # A lock that a stopped agent left would otherwise fail this after the files have changed.
                self.git.at(plan.files.git.folder).run("update-index", "--force-write-index")
            # From here on, a failure or a kill rolls back to this.
            before = save(self.worktree.path, files)
            self.checkpoint.write(before=before.dumps())
            self.names = [display_name(prefix + each.name) for prefix, plan in plans.items() for each in plan.changes]
            return self._carry_out(plans, before, (lambda prefix, git: []) if may_rewind else self._published)

    def confirm(self, notice: str, for_agent: str) -> None:
        names = ", ".join(self.names[:MOST_TOLD]) + (", …" if len(self.names) > MOST_TOLD else "")
        note = f"{for_agent} Read these again before you rely on them: {names}" if names else for_agent
        self._close(notice, Saved.loads(self.checkpoint.before), note=storable(note))

    def roll_back(self, notice: str, *, killed: bool) -> None:
        checkpoint = self.checkpoint
        if checkpoint.before and self.worktree.is_on_disk:
            target = Saved.loads(checkpoint.before)
            for prefix, part in target.parts.items() if killed else ():
                inner = self.git.at(Path(self.git.folder, prefix))
                for branch in {part.branch, inner.branch()}:
                    clear_locks(inner, branch, checkpoint.created_at)
            with files_of(self.worktree, keep=True, git=self.reader) as files:
                plans = self._prepare_plans(files, lambda files: _plans_for(self.worktree, files, target))
                # A person may have typed in these files meanwhile.
                half = save(self.worktree.path, files)
                if not half.is_like(target):
                    self._carry_out(plans, half, lambda prefix, git: [])
                    self._close(notice, half)
                    return
        with locked_queues(tasks=[checkpoint.task_id]) as queues:
            checkpoint.delete()
            unlock_files(queues)

    def _prepare_plans(self, files: Snapshot, plans_for: Callable[[Snapshot], Plans]) -> Plans:
        for prefix, plan in plans_for(files).items():
            add_overwritten_files(plan, prefix)
        # Again, since the snapshot may hold more now.
        return plans_for(files)

    def _carry_out(self, plans: Plans, now: Saved, published: Callable[[str, Git], list[str]]) -> bool:
        for prefix, plan in plans.items():
            plan.carry_out(self.worktree.path, prefix, now.parts[prefix])
        moved = True
        for prefix, plan in plans.items():
            git = self.git.at(plan.files.git.folder)
            if plan.target is None:
                git.attempt("reset", "--quiet", "--", *(f":(literal){change.name}" for change in plan.changes))
            else:
                moved &= move_branch(
                    git, self.worktree.path, self.worktree.base_branch, plan, plan.target, published(prefix, git)
                )
                reset_index(git)
        try_exchange(self.worktree)
        with files_of(self.worktree, keep=True, git=self.reader) as files:
            self.after = save(self.worktree.path, files)
            save_diff_status(self.checkpoint.task_id, changes_in(self.worktree, files), is_edit=True)
        return moved

    def _published(self, prefix: str, git: Git) -> list[str]:
        if prefix:
            return git.run("rev-parse", "--remotes").split()
        merged = self.worktree.finished_merges().values_list("work", flat=True)
        base = self.repository.tip(self.worktree.base_branch)
        return [*merged, *base.split(), *self.repository.run("rev-parse", "--remotes").split()]

    def _close(self, notice: str, before: Saved, note: str = "") -> None:
        checkpoint, outcome = self.checkpoint, closing_fields(self.reader, before, self.after)
        with locked_queues(tasks=[checkpoint.task_id]) as queues:
            checkpoint.write(before=before.dumps(), note=note, **outcome)
            unlock_files(queues, notice, checkpoint=summary(checkpoint))


@contextmanager
def claim_files(worktree: Worktree, kind: Checkpoint.Kind) -> Iterator[Job]:
    with writing_to(worktree.repository_path) as repository:
        worktree = reread(worktree)
        task_id = worktree.task_id or ""
        _settle_abandoned(repository, worktree)
        with locked_queues(tasks=[task_id]) as queues:
            task = lock_files(queues, task_id, Task.FileLock.RESTORE, CannotRestore)
            checkpoint = Checkpoint.objects.create(task=task, kind=kind)
        job = Job(repository, worktree, checkpoint)
        try:
            yield job
        except Exception as error:
            try:
                job.roll_back(str(error), killed=isinstance(error, GitKilled))
            except Conflict as second:
                raise GitFailed(sentences.HALF_CHANGED % {"folder": worktree.path, "cause": second}) from error
            raise


def _settle_abandoned(repository: Git, worktree: Worktree) -> None:
    """Roll back each unfinished restore. The caller has the repository's lock, so none of them is still running."""
    for checkpoint in Checkpoint.objects.filter(task=worktree.task_id, after="").exclude(kind=Kind.TURN):
        notice = str(sentences.RESTORE_ABANDONED)
        Job(repository, worktree, checkpoint).roll_back(notice, killed=True)
