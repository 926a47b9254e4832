"""Where a reviewer works, so that it cannot change the task's files.

A sandbox shows them read-only. Without one it gets a copy, which is thrown away. Putting the task's own files back
would also undo what a person has typed meanwhile, and after a kill the author could start before that was done.
"""

import os
import shutil
import stat
from dataclasses import replace
from pathlib import Path

from django.conf import settings
from filelock import FileLock

from kandev.core.database import release_connection
from kandev.core.errors import Conflict
from kandev.core.scratch import remove_folder
from kandev.core.text import storable
from kandev_execution.executors import DIRECT
from kandev_execution.sandbox import Sandbox
from kandev_git.commands import Git
from kandev_git.snapshots import LARGE_BYTES
from kandev_reviews import sentences
from kandev_sessions.identity import SessionIdentity
from kandev_sessions.models import Session
from kandev_worktrees.folders import Folder
from kandev_worktrees.lock_paths import lock_path
from kandev_worktrees.lookups import worktrees_of
from kandev_worktrees.task_files import all_files_of, by_prefix


def prepare_reviewer_folder(reviewer: SessionIdentity, folder: Folder) -> Folder:
    """Return the folder for one turn of a reviewer, given the task's."""
    if isinstance(folder.executor, Sandbox):
        return replace(folder, executor=folder.executor.read_only())
    # The same path for each turn, since an agent resumes a conversation in the folder where it began.
    copy = _copies() / reviewer.session_id
    with _lock():
        remove_folder(copy)
    try:
        _copy_files(reviewer.task_id, folder.path, copy)
    except OSError as error:
        raise Conflict(sentences.NO_COPY % storable(str(error)[:1000])) from None
    return replace(folder, path=copy)


def delete_unused_copies() -> None:
    """Delete the copies of reviewers that have no open turn. The sweep calls this."""
    for copy in list(_copies().glob("*")):
        # A reviewer whose turn opens after this look waits for the lock before it copies.
        with _lock():
            if not Session.objects.filter(pk=copy.name).exclude(state=Session.State.IDLE).exists():
                remove_folder(copy)


def _copies() -> Path:
    folder: Path = settings.WORKTREES / ".reviews"
    return folder


def _lock() -> FileLock:
    release_connection()
    return FileLock(lock_path("reviews"))


def _copy_files(task_id: str, source: Path, copy: Path) -> None:
    """Copy all but ignored folders and very large files. An ignored file comes along, as it may set the agent up."""
    with all_files_of(list(worktrees_of(task_id))) as snapshots:
        parts = by_prefix(snapshots)
    skipped = {source / prefix / name for prefix, part in parts.items() for name in part.ignored if name.endswith("/")}

    def unwanted(parent: str, names: list[str]) -> list[str]:
        return [
            name for name in names if name == ".git" or Path(parent, name) in skipped or _is_odd(Path(parent, name))
        ]

    shutil.copytree(source, copy, symlinks=True, ignore=unwanted)
    for prefix, part in parts.items():
        _lend_history(Git(str(source / prefix), DIRECT), Git(str(copy / prefix), DIRECT), part.head)


def _is_odd(path: Path) -> bool:
    found = path.lstat()
    is_usual = (stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode)) and os.access(path, os.R_OK)
    return not (is_usual or stat.S_ISLNK(found.st_mode)) or found.st_size > LARGE_BYTES


def _lend_history(source: Git, copy: Git, head: str) -> None:
    """Make the copy a repository that reads the source's objects, and has none of its branches or remotes."""
    asked = ("--show-object-format", "--path-format=absolute", "--git-path", "objects", "--git-path", "shallow")
    kind, objects, shallow = source.run("rev-parse", *asked).split("\n")
    copy.run("init", "--quiet", "--template=", f"--object-format={kind}")
    own = Path(copy.folder, ".git")
    (own / "objects/info/alternates").write_text(f"{objects}\n", errors="surrogateescape")
    if Path(shallow).exists():
        shutil.copy(shallow, own)
    if head:
        (own / "HEAD").write_text(f"{head}\n")
        copy.run("read-tree", head)
