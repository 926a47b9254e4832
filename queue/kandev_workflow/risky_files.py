"""New files that look like a secret or a dump. They stop work that would leave its task with no person looking."""

from collections.abc import Iterator

from kandev.core.errors import Conflict
from kandev_git.file_names import display_name, first_few
from kandev_git.risky_names import has_risky_name
from kandev_tasks.models import Task
from kandev_workflow import sentences
from kandev_worktrees.changes import RepositoryChanges, changes_of

# For git, which looks for it in added lines. The second is how `pg_dump` and `mysqldump` begin.
CONTENT = r"-----BEGIN ([A-Z0-9]+ )*PRIVATE KEY( BLOCK)?-----|^-- (PostgreSQL database|MySQL|MariaDB) dump"
NEW_FILES = ("-z", "--name-only", "--no-renames", "--no-ext-diff", "--no-textconv", "--diff-filter=A")
MOST_NAMED = 10


class RiskyFiles(Conflict):
    code = "risky_files"


def refuse_risky_files(task: Task) -> None:
    """Raise `RiskyFiles` if the task adds one. Call it before an unattended merge or push. It runs git."""
    with changes_of(task) as changes:
        names = sorted({display_name(part.prefix + name) for part in changes.parts for name in _risky_files(part)})
    if names:
        raise RiskyFiles(sentences.RISKY_FILES % first_few(names, MOST_NAMED), files=names[:MOST_NAMED])


def _risky_files(changes: RepositoryChanges) -> Iterator[str]:
    assert changes.snapshot
    yield from filter(has_risky_name, changes.snapshot.left_out)
    listings = [("diff-tree", "-r", changes.since, changes.snapshot.tree)]
    if head := changes.snapshot.head:
        # A file that one commit adds and the next removes would still be in the history.
        listings.append(("log", "--format=", "--no-show-signature", f"{changes.since}..{head}"))
    for command, *what in listings:
        yield from filter(has_risky_name, changes.git.items(command, *NEW_FILES, *what, "--"))
        yield from filter(None, changes.git.items(command, *NEW_FILES, f"-G{CONTENT}", *what, "--"))
