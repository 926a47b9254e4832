"""What sets attempts apart: their figures, which are stored, and their diffs, which take git."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from kandev.core.errors import Conflict, NotFound
from kandev.workbench.inbox.detail import failed_output
from kandev.workbench.inbox.items import last_answers
from kandev_git.diffs import FileChange
from kandev_git.patches import Hunk, highlighted, with_changed_words
from kandev_queue.models import Turn
from kandev_queue.usage import Usage, usage_by_task
from kandev_reviews.verdicts import Opinion, opinions_of
from kandev_sessions.models import Message
from kandev_tasks.attempt_landings import attempts_of
from kandev_tasks.models import Task
from kandev_workflow.attempts.leads import Attempt, read_attempts
from kandev_worktrees.changes import MAX_FILES, Changes, changes_in_merge, changes_of, merges_of
from kandev_worktrees.lookups import NoWorktree, WorktreeMissing

# Files start unfolded up to these, counted over all attempts.
UNFOLDED_FILES = 10
UNFOLDED_LINES = 600
CONTEXT_LINES = 3


@dataclass(frozen=True)
class Column:
    number: int
    attempt: Attempt
    usage: Usage
    words: Message | None
    opinion: Opinion | None
    # The end of its test's output, if that failed.
    output: str


def columns_of(task: Task) -> list[Column]:
    attempts = read_attempts(attempts_of(task))
    ids = [each.task.pk for each in attempts]
    usages, opinions = usage_by_task(Turn.objects.filter(task__in=ids)), opinions_of(ids)
    answers = Message.objects.filter(pk__in=last_answers(ids)).select_related("session")
    words = {answer.session.task_id: answer for answer in answers}
    return [
        Column(
            number,
            each,
            usages.get(key, Usage()),
            words.get(key),
            opinions.get(key),
            failed_output(each.task) if each.diff and each.diff.verdict == each.diff.Verdict.FAILED else "",
        )
        for number, (key, each) in enumerate(zip(ids, attempts, strict=True), 1)
    ]


@dataclass(frozen=True)
class Side:
    """One attempt's changes. They are None if it has no folder, or if git cannot read that, which `problem` says."""

    number: int
    attempt: Attempt
    changes: Changes | None
    problem: str = ""
    # The merge whose changes these are.
    merge_id: str = ""

    @property
    def past(self) -> str:
        return f"merge={self.merge_id}" if self.merge_id else ""


@dataclass(frozen=True)
class Cell:
    side: Side
    # None if this attempt left the file alone.
    file: FileChange | None

    @property
    def hunks(self) -> list[Hunk]:
        assert self.file
        assert self.side.changes
        return with_changed_words(highlighted(self.side.changes.patch(self.file, CONTEXT_LINES), self.file.name))


@dataclass(frozen=True)
class Row:
    """One file in every attempt."""

    name: str
    cells: list[Cell]
    is_unfolded: bool = False

    @property
    def is_same(self) -> bool:
        """Say whether every attempt made the same change. Of a file that git has not read, nobody knows."""
        files = [cell.file for cell in self.cells]
        return len(files) > 1 and all(file and file.diff and file == files[0] for file in files)

    @property
    def shown(self) -> list[Cell]:
        return self.cells[:1] if self.is_same else self.cells


@contextmanager
def sides_of(task: Task) -> Iterator[list[Side]]:
    with ExitStack() as stack:
        yield [_side(stack, number, each) for number, each in enumerate(read_attempts(attempts_of(task)), 1)]


def _side(stack: ExitStack, number: int, attempt: Attempt) -> Side:
    try:
        try:
            changes = stack.enter_context(changes_of(attempt.task))
        except (NoWorktree, WorktreeMissing):
            changes = None
        if not (changes and changes.files) and (merge := merges_of(attempt.task).last()):
            return Side(number, attempt, stack.enter_context(changes_in_merge(attempt.task, merge.pk)), "", merge.pk)
    except (Conflict, NotFound) as refusal:
        return Side(number, attempt, None, str(refusal.message))
    return Side(number, attempt, changes)


def rows_of(sides: Sequence[Side]) -> list[Row]:
    """List the files that any attempt changed, up to a limit. Those that are the same in all come last, folded."""
    by_name = [{file.name: file for file in side.changes.every_file} if side.changes else {} for side in sides]
    names = sorted({name for files in by_name for name in files})[:MAX_FILES]
    rows = [Row(name, [Cell(side, own.get(name)) for side, own in zip(sides, by_name, strict=True)]) for name in names]
    rows.sort(key=lambda row: row.is_same)
    room = UNFOLDED_LINES
    for place, row in enumerate(rows[:UNFOLDED_FILES]):
        lines = sum(cell.file.lines for cell in row.shown if cell.file)
        if lines <= room and not (row.is_same and place):
            rows[place], room = Row(row.name, row.cells, is_unfolded=True), room - lines
    return rows
