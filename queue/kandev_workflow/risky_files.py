"""New files that look like a secret or a dump. They stop work that would leave its task with no person looking."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from kandev.core.errors import Conflict
from kandev_git.file_names import display_name
from kandev_tasks.models import Task
from kandev_workflow import sentences
from kandev_worktrees.changes import Changes, changes_of

SECRET = re.compile(
    r"\.env(\..+)?|.+\.env|\.envrc|\.netrc|\.pgpass|\.pypirc|\.git-credentials|\.htpasswd|id_(rsa|dsa|ecdsa|ed25519)(_sk)?"
    r"|credentials(\.json)?|.+\.(p12|pfx|jks|keystore|kdbx|ppk|tfstate)"
)
DUMP = re.compile(r"(vg)?core(\.\d+)?|.+\.(core|dump|dmp|hprof|heapsnapshot|stackdump|rdb|sqlite3?|sql\.gz)")
SAMPLE = re.compile(r"(^|[._-])(example|sample|template|dist|defaults?)($|[._-])")
# For git, which looks for it in added lines. The second is how `pg_dump` and `mysqldump` begin.
CONTENT = r"-----BEGIN ([A-Z0-9]+ )*PRIVATE KEY( BLOCK)?-----|^-- (PostgreSQL database|MySQL|MariaDB) dump"
NEW_FILES = ("-z", "--name-only", "--no-renames", "--no-ext-diff", "--no-textconv", "--diff-filter=A")
MOST_NAMED = 10


class RiskyFiles(Conflict):
    code = "risky_files"


def has_risky_name(path: str) -> bool:
    name = PurePosixPath(path).name.lower()
    return bool(SECRET.fullmatch(name) or DUMP.fullmatch(name)) and not SAMPLE.search(name)


def refuse_risky_files(task: Task) -> None:
    """Raise `RiskyFiles` if the task adds one. Call it before an unattended merge or push. It runs git."""
    with changes_of(task) as changes:
        names = sorted({display_name(name) for name in _risky_files(changes)})
    if names:
        listed = ", ".join(names[:MOST_NAMED]) + (", …" if len(names) > MOST_NAMED else "")
        raise RiskyFiles(sentences.RISKY_FILES % listed, files=names[:MOST_NAMED])


def _risky_files(changes: Changes) -> Iterator[str]:
    assert changes.snapshot
    yield from filter(has_risky_name, changes.snapshot.left_out)
    listings = [("diff-tree", "-r", changes.since, changes.snapshot.tree)]
    if head := changes.snapshot.head:
        # A file that one commit adds and the next removes would still be in the history.
        listings.append(("log", "--format=", "--no-show-signature", f"{changes.since}..{head}"))
    for command, *what in listings:
        yield from filter(has_risky_name, changes.git.items(command, *NEW_FILES, *what, "--"))
        yield from filter(None, changes.git.items(command, *NEW_FILES, f"-G{CONTENT}", *what, "--"))
