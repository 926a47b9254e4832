"""The rows of checkpoints. One is opened as a turn is sent, and closed with the files that the turn left."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils.translation import gettext as _

from kandev.core.errors import NotFound
from kandev.core.scratch import remove_folder
from kandev_git.checkpoints.detail_store import DetailStore
from kandev_git.checkpoints.store import Saved, save, unpin_all
from kandev_git.commands import Git
from kandev_git.diffs import Diff, FileChange
from kandev_git.file_names import display_name
from kandev_queue.models import Turn
from kandev_queue.queues import Queues, locked_queues
from kandev_sessions.identity import SessionIdentity
from kandev_sessions.models import Message
from kandev_tasks.models import Task
from kandev_worktrees.changes import Changes, RepositoryChanges, changes_in_merge, changes_of
from kandev_worktrees.lookups import worktrees_on_disk
from kandev_worktrees.models import Checkpoint, Worktree
from kandev_worktrees.task_files import Snapshots, reader_of

MOST_LEFT_OUT = 20


def checkpoints_of(task: Task) -> QuerySet[Checkpoint]:
    """List them oldest first, with that of an interrupted turn even before it has been closed."""
    running = Turn.objects.filter(session=OuterRef("session"), generation=OuterRef("turn_generation"), closed_at=None)
    return task.checkpoints.filter(~Q(after="") | Q(~Exists(running), kind=Checkpoint.Kind.TURN)).order_by("pk")


def find_checkpoint(task: Task, checkpoint_id: str) -> Checkpoint:
    is_id = checkpoint_id.isascii() and checkpoint_id.isdigit() and len(checkpoint_id) < 19
    checkpoint = checkpoints_of(task).filter(pk=checkpoint_id).first() if is_id else None
    if checkpoint is None:
        raise NotFound(_("This checkpoint is gone. Checkpoints go when the task's worktree does."))
    return checkpoint


def save_all(snapshots: Snapshots) -> Saved:
    """Store snapshots that were just taken, with `keep`, as one."""
    return Saved.joined({worktree.prefix: save(worktree.path, files) for worktree, files in snapshots.items()})


def open_checkpoint(identity: SessionIdentity, generation: int, before: Saved) -> None:
    with locked_queues(identity):
        Checkpoint.objects.create(
            task_id=identity.task_id, session_id=identity.session_id, turn_generation=generation, before=before.dumps()
        )


def still_open(task_id: str) -> QuerySet[Checkpoint]:
    return Checkpoint.objects.filter(task=task_id, kind=Checkpoint.Kind.TURN, after="")


def close_checkpoints(checkpoints: QuerySet[Checkpoint], readers: Mapping[Worktree, Git], after: Saved) -> None:
    """Close each, or delete it if its turn changed nothing."""
    for checkpoint in list(checkpoints):
        before = Saved.loads(checkpoint.before)
        if before.is_like(after):
            checkpoint.delete()
            continue
        outcome = closing_fields(readers, before, after)
        with locked_queues(tasks=[checkpoint.task_id]) as queues:
            # The next turn, or the sweep, may have closed it meanwhile.
            if still_open(checkpoint.task_id).filter(pk=checkpoint.pk).update(**outcome):
                vars(checkpoint).update(outcome)
                _record_on_prompts(queues, checkpoint)


def closing_fields(readers: Mapping[Worktree, Git], before: Saved, after: Saved) -> dict[str, object]:
    """Return the fields that close a checkpoint."""
    files = [file for each, git in readers.items() for file in _files_between(each, git, before, after)]
    return {
        "after": after.dumps(),
        "file_count": len(files),
        "added": sum(file.added or 0 for file in files),
        "removed": sum(file.removed or 0 for file in files),
        "left_out": [display_name(name) for name in after.left_out[:MOST_LEFT_OUT]],
    }


def summary(checkpoint: Checkpoint) -> dict[str, object]:
    """Return the data for its message in the conversation."""
    fields = ("file_count", "added", "removed", "left_out")
    return {"id": str(checkpoint.pk), "task_id": checkpoint.task_id} | {
        each: getattr(checkpoint, each) for each in fields
    }


def _record_on_prompts(queues: Queues, checkpoint: Checkpoint) -> None:
    if checkpoint.session_id in queues.locks.sessions:
        queue = queues[checkpoint.session_id]
        prompts = queue.session.messages.filter(kind=Message.Kind.PROMPT, turn_generation=checkpoint.turn_generation)
        for prompt in prompts:
            prompt.data["checkpoint"] = summary(checkpoint)
            queue.record(prompt)


def _files_between(worktree: Worktree, git: Git, before: Saved, after: Saved) -> Iterator[FileChange]:
    earlier = before.within(worktree.prefix)
    for prefix, part in after.within(worktree.prefix).items():
        if prefix and not Path(git.folder, prefix, ".git").exists():
            continue
        inner = git.at(Path(git.folder, prefix))
        old = earlier[prefix].tree if prefix in earlier else part.head or inner.empty_tree()
        # The turn may have made this repository anew, without the old one's objects.
        if old != part.tree and not (prefix and inner.attempt("cat-file", "-e", old).returncode):
            yield from Diff(inner, old, part.tree, worktree.prefix + prefix).files()


@contextmanager
def changes_in_checkpoint(task: Task, checkpoint_id: str) -> Iterator[Changes]:
    checkpoint, parts = find_checkpoint(task, checkpoint_id), []
    before, after = Saved.loads(checkpoint.before), Saved.loads(checkpoint.after or checkpoint.before)
    for worktree in worktrees_on_disk(task):
        git, prefix = reader_of(worktree), worktree.prefix
        files = list(_files_between(worktree, git, before, after))
        parts.append(RepositoryChanges(git, before.parts[prefix].tree, worktree, files, None, prefix))
    yield Changes(parts)


def chosen_changes(task: Task, checkpoint: str = "", merge: str = "") -> AbstractContextManager[Changes]:
    """Yield the changes of one checkpoint, of one merge, or else all that the task has now."""
    if checkpoint:
        return changes_in_checkpoint(task, checkpoint)
    return changes_in_merge(task, merge) if merge else changes_of(task)


def delete_checkpoints(repository: Git, worktree: Worktree) -> None:
    """Delete the rows, refs and stored files of a worktree that has gone."""
    unpin_all(repository, worktree.path)
    remove_folder(DetailStore.of(worktree.path).folder)
    with locked_queues(tasks=filter(None, [worktree.task_id])) as queues:
        for task in queues.locks.tasks.values():
            if task.checkpoints.all().delete()[0]:
                for queue in queues.of(task):
                    shown = list(queue.session.messages.filter(data__has_key="checkpoint"))
                    for message in shown:
                        del message.data["checkpoint"]
                    queue.record(*shown)
