"""Undoing turns and discarding a file, by claim, act, confirm. Each saves a checkpoint first, and so can be undone."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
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
from kandev_git.checkpoints.store import Saved
from kandev_git.commands import Git, GitFailed, GitKilled
from kandev_git.file_names import display_name, first_few
from kandev_git.rollback import changes_between, clear_locks
from kandev_git.snapshots import GITLINK
from kandev_queue.queues import locked_queues
from kandev_sessions.models import Message
from kandev_tasks.models import Task
from kandev_worktrees import sentences
from kandev_worktrees.changes import all_changes_in
from kandev_worktrees.checkpoints.records import (
    close_checkpoints,
    closing_fields,
    find_checkpoint,
    save_all,
    still_open,
    summary,
)
from kandev_worktrees.diff_status import save_diff_status
from kandev_worktrees.file_lock import lock_files, unlock_files
from kandev_worktrees.folders import exchange_and_open_git
from kandev_worktrees.lookups import require_on_disk, reread, worktrees_of
from kandev_worktrees.merges import ChangesMoved
from kandev_worktrees.models import Checkpoint, Worktree
from kandev_worktrees.repository_lock import writing_to_all
from kandev_worktrees.sandboxes.exchange import try_exchange
from kandev_worktrees.task_files import Snapshots, all_files_of, by_prefix, reader_of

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
    with claim_files(task.pk, Kind.RESTORE) as job:
        checkpoint = find_checkpoint(task, checkpoint_id)
        target = Saved.loads(checkpoint.before)
        branch_restored = job.run(lambda files: _plans_for(files, target))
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

    def plans(files: Snapshots) -> Plans:
        shown = all_changes_in(files)
        if state and state != shown.state:
            raise ChangesMoved
        file = shown.find(name)
        if file.diff is None:
            raise NotSaved([name])
        part, prefix = by_prefix(files)[file.diff.prefix], file.diff.prefix
        changes = changes_between(part.git, part.tree, file.diff.old)
        own = [each for each in changes if prefix + each.name in (file.path, file.old_path)]
        if any(GITLINK in (each.old_mode, each.new_mode) for each in own):
            raise CannotRestore(sentences.NOT_A_FILE % name)
        return {prefix: Plan(part, own)}

    with claim_files(task.pk, Kind.DISCARD) as job:
        job.run(plans)
        job.confirm(sentences.DISCARDED % name, "The user discarded the changes to a file.")
    return Restored(job.checkpoint)


def settle_restores() -> None:
    """Undo the restores whose server was killed. The sweep calls this."""
    for task_id in list(Task.objects.filter(files_locked_for=Task.FileLock.RESTORE).values_list("pk", flat=True)):
        worktrees = list(worktrees_of(task_id))
        with failing_alone("restore"), writing_to_all(each.repository_path for each in worktrees) as repositories:
            _settle_abandoned(repositories, worktrees, task_id)


def _plans_for(snapshots: Snapshots, target: Saved) -> Plans:
    plans = {}
    for worktree, files in snapshots.items():
        saved = target.within(worktree.prefix)
        for prefix, part in files.walk():
            if prefix in saved:
                if not part.git.commit(saved[prefix].commit):
                    raise CannotRestore(sentences.CHECKPOINT_LOST % storable(part.git.folder))
                plans[worktree.prefix + prefix] = plan_for(worktree.path, prefix, part, saved[prefix])
    return plans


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

    def __init__(self, repositories: Mapping[str, Git], worktrees: list[Worktree], checkpoint: Checkpoint) -> None:
        self.repositories, self.worktrees, self.checkpoint = repositories, worktrees, checkpoint
        locks = repositories[worktrees[0].repository_path].locks
        # The first move the folders' branches and indexes, and the second have their checkpoints.
        self.gits = {each: replace(exchange_and_open_git(each), locks=locks) for each in worktrees}
        self.readers = {each: replace(reader_of(each), locks=locks) for each in worktrees}
        self.names: list[str] = []

    def run(self, plans_for: Callable[[Snapshots], Plans], *, may_rewind: bool = False) -> bool:
        """Carry out the plans, and return whether each branch is now as planned. `may_rewind` even published work."""
        with self._files() as files:
            if (cut_off := still_open(self.checkpoint.task_id)).exists():
                close_checkpoints(cut_off, self.readers, save_all(files))
            plans = self._prepare_plans(files, plans_for)
            for prefix in plans:
                # A lock that a stopped agent left would otherwise fail this after the files have changed.
                self._git_at(prefix).run("update-index", "--force-write-index")
            # From here on, a failure or a kill rolls back to this.
            before = save_all(files)
            self.checkpoint.write(before=before.dumps())
            self.names = [display_name(prefix + each.name) for prefix, plan in plans.items() for each in plan.changes]
            return self._carry_out(plans, before, may_rewind=may_rewind)

    def confirm(self, notice: str, for_agent: str) -> None:
        names = first_few(self.names, MOST_TOLD)
        note = f"{for_agent} Read these again before you rely on them: {names}" if names else for_agent
        self._close(notice, Saved.loads(self.checkpoint.before), note=storable(note))

    def roll_back(self, notice: str, *, killed: bool) -> None:
        checkpoint = self.checkpoint
        if checkpoint.before and (present := [each for each in self.worktrees if each.is_on_disk]):
            self.worktrees, target = present, Saved.loads(checkpoint.before)
            for worktree in present if killed else ():
                for prefix, part in target.within(worktree.prefix).items():
                    inner = self._git_at(worktree.prefix + prefix)
                    for branch in {part.branch, inner.branch()}:
                        clear_locks(inner, branch, checkpoint.created_at)
            with self._files() as files:
                plans = self._prepare_plans(files, lambda files: _plans_for(files, target))
                # A person may have typed in these files meanwhile.
                half = save_all(files)
                if not half.is_like(target):
                    self._carry_out(plans, half, may_rewind=True)
                    self._close(notice, half)
                    return
        with locked_queues(tasks=[checkpoint.task_id]) as queues:
            checkpoint.delete()
            unlock_files(queues)

    def _files(self) -> AbstractContextManager[Snapshots]:
        return all_files_of(self.worktrees, keep=True, readers=self.readers)

    def _owner(self, prefix: str) -> Worktree:
        return next(each for each in self.worktrees if prefix.startswith(each.prefix))

    def _git_at(self, prefix: str) -> Git:
        worktree = self._owner(prefix)
        return self.gits[worktree].at(Path(worktree.top, prefix))

    def _prepare_plans(self, files: Snapshots, plans_for: Callable[[Snapshots], Plans]) -> Plans:
        for prefix, plan in plans_for(files).items():
            add_overwritten_files(plan, prefix)
        # Again, since the snapshot may hold more now.
        return plans_for(files)

    def _carry_out(self, plans: Plans, now: Saved, *, may_rewind: bool) -> bool:
        for prefix, plan in plans.items():
            worktree = self._owner(prefix)
            plan.carry_out(worktree.path, prefix.removeprefix(worktree.prefix), now.parts[prefix])
        moved = True
        for prefix, plan in plans.items():
            worktree, git = self._owner(prefix), self._git_at(prefix)
            if plan.target is None:
                git.attempt("reset", "--quiet", "--", *(f":(literal){change.name}" for change in plan.changes))
            else:
                published = [] if may_rewind else self._published(prefix, git)
                moved &= move_branch(git, worktree.path, worktree.base_branch, plan, plan.target, published)
                reset_index(git)
        for worktree in self.worktrees:
            try_exchange(worktree)
        with self._files() as files:
            self.after = save_all(files)
            save_diff_status(self.checkpoint.task_id, all_changes_in(files), is_edit=True)
        return moved

    def _published(self, prefix: str, git: Git) -> list[str]:
        worktree = self._owner(prefix)
        if prefix != worktree.prefix:
            return git.run("rev-parse", "--remotes").split()
        repository = self.repositories[worktree.repository_path]
        merged = worktree.finished_merges().values_list("work", flat=True)
        base = repository.tip(worktree.base_branch)
        return [*merged, *base.split(), *repository.run("rev-parse", "--remotes").split()]

    def _close(self, notice: str, before: Saved, note: str = "") -> None:
        checkpoint, outcome = self.checkpoint, closing_fields(self.readers, before, self.after)
        with locked_queues(tasks=[checkpoint.task_id]) as queues:
            checkpoint.write(before=before.dumps(), note=note, **outcome)
            unlock_files(queues, notice, checkpoint=summary(checkpoint))


@contextmanager
def claim_files(task_id: str, kind: Checkpoint.Kind) -> Iterator[Job]:
    """Claim the task's files, in all of its repositories."""
    worktrees = require_on_disk(list(worktrees_of(task_id)))
    with writing_to_all(each.repository_path for each in worktrees) as repositories:
        worktrees = reread(worktrees)
        _settle_abandoned(repositories, worktrees, task_id)
        with locked_queues(tasks=[task_id]) as queues:
            task = lock_files(queues, task_id, Task.FileLock.RESTORE, CannotRestore)
            checkpoint = Checkpoint.objects.create(task=task, kind=kind)
        job = Job(repositories, worktrees, checkpoint)
        try:
            yield job
        except Exception as error:
            try:
                job.roll_back(str(error), killed=isinstance(error, GitKilled))
            except Conflict as second:
                raise GitFailed(sentences.HALF_CHANGED % {"folder": worktrees[0].top, "cause": second}) from error
            raise


def _settle_abandoned(repositories: Mapping[str, Git], worktrees: list[Worktree], task_id: str) -> None:
    """Roll back each unfinished restore. The caller has the repositories' locks, so none of them is still running."""
    for checkpoint in Checkpoint.objects.filter(task=task_id, after="").exclude(kind=Kind.TURN):
        Job(repositories, worktrees, checkpoint).roll_back(str(sentences.RESTORE_ABANDONED), killed=True)
