"""One writer at a time in a repository."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from filelock import FileLock, Timeout

from kandev.core.database import release_connection
from kandev_execution.executors import DIRECT
from kandev_git.commands import HOOKS_OFF, Git, GitFailed
from kandev_worktrees import sentences
from kandev_worktrees.lock_paths import lock_name, lock_path
from kandev_worktrees.models import Worktree

# A whole board of tasks may start at once, each with a checkout of a large repository.
LOCK_SECONDS = 900


@contextmanager
def writing_to(repository: str) -> Iterator[Git]:
    """Lock the repository across processes, for one creation, merge or removal at a time."""
    variables = HOOKS_OFF if Worktree.objects.filter(repository__path=repository, sandboxed=True).exists() else {}
    release_connection()
    descriptors: list[int] = []
    try:
        locked = FileLock(lock_path(lock_name(repository)), LOCK_SECONDS, on_acquired=descriptors.append).acquire()
    except Timeout:
        raise GitFailed(sentences.REPOSITORY_BUSY) from None
    except OSError as error:
        raise GitFailed(sentences.CANNOT_WRITE_WORKTREES % error) from None
    with locked:
        yield Git(repository, DIRECT, variables, locks=tuple(descriptors))


@contextmanager
def writing_to_all(paths: Iterable[str]) -> Iterator[dict[str, Git]]:
    """Lock these repositories, in the order of their paths. Each one's git holds all of the locks."""
    with ExitStack() as stack:
        gits = {path: stack.enter_context(writing_to(path)) for path in sorted(set(paths))}
        locks = tuple(lock for git in gits.values() for lock in git.locks)
        yield {path: replace(git, locks=locks) for path, git in gits.items()}
