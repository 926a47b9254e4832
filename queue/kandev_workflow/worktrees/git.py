"""Running git. Arguments go as a list, never through a shell."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from django.conf import settings
from django.utils.translation import gettext as _
from filelock import FileLock, Timeout

from kandev.core.database import release_connection
from kandev.core.errors import Conflict
from kandev.core.text import storable
from kandev_execution.executors import DIRECT, GIT_LOCATIONS, Executor

COMMAND_SECONDS = 600
# A whole board of tasks may start at once, each with a checkout of a large repository.
LOCK_SECONDS = 900
LOCATIONS = GIT_LOCATIONS


class GitFailed(Conflict):
    code = "git_failed"


@dataclass(frozen=True)
class Git:
    """One checkout. A name that is not UTF-8 survives the trip out and in, and is `storable` only for showing."""

    folder: str
    variables: Mapping[str, str] = field(default_factory=dict)
    # Passed on to git, so that one which outlives a killed server holds the repository's lock until it ends.
    locks: tuple[int, ...] = ()
    # In a task's folder, that task's own: git runs the hooks and filters that it finds there.
    executor: Executor = DIRECT

    def attempt(self, *words: str, stdin: str = "") -> subprocess.CompletedProcess[bytes]:
        own = {
            # A folder that has lost its .git must not be taken for part of a repository above it.
            "GIT_CEILING_DIRECTORIES": str(Path(self.folder).parent),
            # Looking must not take the index lock from under an agent.
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_TERMINAL_PROMPT": "0",
        }
        release_connection()
        try:
            return self.executor.git(
                words,
                self.folder,
                {**own, **self.variables},
                input=os.fsencode(stdin),
                capture_output=True,
                timeout=COMMAND_SECONDS,
                pass_fds=self.locks,
            )
        except FileNotFoundError:
            raise GitFailed(
                _("Install git on the server, or turn the workspace's worktrees off in Settings.")
            ) from None
        except subprocess.TimeoutExpired:
            raise GitFailed(_("Git did not finish in ten minutes. Check the repository and its hooks.")) from None

    def run(self, *words: str, stdin: str = "", ok: tuple[int, ...] = (0,)) -> str:
        """The output, without its last line break."""
        done = self.attempt(*words, stdin=stdin)
        if done.returncode not in ok:
            raise GitFailed(_("Git said: %s") % storable(os.fsdecode(done.stderr[-2000:])).strip())
        return os.fsdecode(done.stdout).removesuffix("\n")

    def items(self, *words: str, ok: tuple[int, ...] = (0,)) -> list[str]:
        """For a command that was given -z."""
        return self.run(*words, ok=ok).split("\0")[:-1]

    def commit(self, name: str) -> str:
        """Its id, or "" if there is none."""
        return self.run("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}", ok=(0, 1))

    def tip(self, branch: str) -> str:
        return self.commit(f"refs/heads/{branch}") if branch else ""

    def branch(self) -> str:
        """The one that is checked out, or "" if none is."""
        return self.run("symbolic-ref", "--quiet", "HEAD", ok=(0, 1)).removeprefix("refs/heads/")

    def uncommitted(self) -> list[str]:
        status = self.items("status", "--porcelain", "-z", "--no-renames", "-uall", "--ignore-submodules=none")
        return [line[3:] for line in status]

    def own_folder(self) -> Path:
        return Path(self.run("rev-parse", "--absolute-git-dir"))

    def having(self, **variables: str) -> "Git":
        return replace(self, variables={**self.variables, **variables})

    @contextmanager
    def on_spare_index(self) -> Iterator["Git"]:
        """For staging files while what the agent has staged stays as it is."""
        with tempfile.TemporaryDirectory() as folder:
            index, spare = self.own_folder() / "index", Path(folder, "index")
            if index.exists():
                # With its time, by which git knows the files that it has to read again.
                shutil.copy2(index, spare)
            yield self.having(GIT_INDEX_FILE=str(spare))


@contextmanager
def writing_to(repository: str) -> Iterator[Git]:
    """One creation, merge or removal at a time in a repository, across processes."""
    name = hashlib.sha256(os.fsencode(repository)).hexdigest()[:32]
    release_connection()
    descriptors: list[int] = []
    try:
        held = FileLock(settings.WORKTREES / ".locks" / name, LOCK_SECONDS, on_acquired=descriptors.append).acquire()
    except Timeout:
        raise GitFailed(_("Another task is still writing to this repository. Try again in a moment.")) from None
    except OSError as error:
        raise GitFailed(_("Cannot write to the folder for worktrees, KANDEV_WORKTREES: %s") % error) from None
    with held:
        yield Git(repository, locks=tuple(descriptors))
