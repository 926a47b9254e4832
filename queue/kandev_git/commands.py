"""Running git. Arguments go as a list, never through a shell."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, NamedTuple

from kandev.core.database import release_connection
from kandev.core.errors import Conflict
from kandev.core.scratch import temporary_folder
from kandev.core.terminal import plain
from kandev.core.text import storable
from kandev_execution.bubblewrap import SandboxUnavailable
from kandev_execution.executors import DIRECT, Executor
from kandev_execution.shares import Share, real
from kandev_execution.system_calls import open_memory_file
from kandev_git import sentences
from kandev_git.ref_files import OBJECT_ID, RefFiles

COMMAND_SECONDS = 600
QUOTED_BYTES = 2000
QUOTED_LINES = 12
# For a repository that takes in sandboxed work, whose tracked hooks and submodule addresses are an agent's.
HOOKS_OFF = {
    "GIT_CONFIG_PARAMETERS": "'core.hooksPath=/dev/null' 'core.fsmonitor=false' 'submodule.recurse=false' "
    "'fetch.recurseSubmodules=no' 'push.recurseSubmodules=no'",
    # A filter such as `python -m name` would take its module from the checkout.
    "PYTHONSAFEPATH": "1",
}
UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
# Such a name is valid, and is its file's path too.
PLAIN_BRANCH = re.compile(r"[\w-]+(/[\w-]+)*", re.ASCII)
PLAIN_HEAD = re.compile(rf"ref: (refs/heads/({PLAIN_BRANCH.pattern}))\n", re.ASCII)
NOBODY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in [("NAME", "Kandev"), ("EMAIL", "kandev@localhost")]
}

_answers: ContextVar[dict[object, str] | None] = ContextVar("answers", default=None)


class GitFailed(Conflict):
    code = "git_failed"


class GitKilled(GitFailed):
    """Git was killed, and may have left its lock files."""


class GitFolders(NamedTuple):
    # With the checkout's HEAD and index, and with the repository's refs and objects.
    own: Path
    common: Path


@dataclass(frozen=True)
class Git:
    """Runs git in one checkout. A name that is not UTF-8 is kept as it is, and is escaped only for display."""

    folder: str
    # In a task's folder, that task's own: git runs the hooks and filters that it finds there.
    executor: Executor
    variables: Mapping[str, str] = field(default_factory=dict)
    # Passed on to git, so that one which outlives a killed server holds the repository's lock until it ends.
    locks: tuple[int, ...] = ()
    # For each command, in place of COMMAND_SECONDS.
    seconds: float = 0

    def attempt(
        self, *words: str, stdin: str | IO[bytes] = "", into: IO[bytes] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        own = {
            # A folder that has lost its .git must not be taken for part of a repository above it.
            "GIT_CEILING_DIRECTORIES": str(Path(self.folder).parent),
            # Looking must not take the index lock from under an agent.
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_TERMINAL_PROMPT": "0",
        }
        release_connection()
        try:
            with _open_error_file() as errors:
                done = self.executor.git(
                    words,
                    self.folder,
                    {**own, **self.variables},
                    **({"input": os.fsencode(stdin)} if isinstance(stdin, str) else {"stdin": stdin}),
                    stdout=into or subprocess.PIPE,
                    stderr=errors,
                    timeout=self.seconds or COMMAND_SECONDS,
                    pass_fds=self.locks,
                    # Out of reach of the server's Ctrl-C, and with no terminal to ask for a password on.
                    start_new_session=True,
                )
                errors.seek(max(0, errors.seek(0, os.SEEK_END) - QUOTED_BYTES))
                done.stderr = errors.read()
                return done
        except SandboxUnavailable as error:
            raise GitFailed(error.message) from None
        except FileNotFoundError:
            raise GitFailed(sentences.NOT_INSTALLED) from None
        except subprocess.TimeoutExpired:
            raise GitKilled(sentences.TIMED_OUT) from None

    def run(
        self, *words: str, stdin: str | IO[bytes] = "", into: IO[bytes] | None = None, ok: tuple[int, ...] = (0,)
    ) -> str:
        """Return the output without its last line break, or raise `GitFailed`."""
        done = self.attempt(*words, stdin=stdin, into=into)
        if done.returncode not in ok:
            raise (GitKilled if done.returncode < 0 else GitFailed)(
                _failure_text(words, done) + _disk_note(self.folder)
            )
        return os.fsdecode(done.stdout or b"").removesuffix("\n")

    def items(self, *words: str, ok: tuple[int, ...] = (0,)) -> list[str]:
        """Split the output of a command that was given -z."""
        return self.run(*words, ok=ok).split("\0")[:-1]

    def commit(self, name: str) -> str:
        """Return its id, or "" if there is no such commit."""
        return self.run("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}", ok=(0, 1))

    def tree_of(self, commit: str) -> str:
        return self.run("rev-parse", f"{commit}^{{tree}}")

    def tip(self, branch: str) -> str:
        """Return the branch's commit, or "". A merge asks some forty times, so read its file where that is safe."""
        ref = f"refs/heads/{branch}"
        if PLAIN_BRANCH.fullmatch(branch) and (folders := self.plain_folders()):
            refs = RefFiles(folders.common)
            if OBJECT_ID.fullmatch(key := refs.read(ref, 100).strip()):
                return key
            if refs.lacks(ref):
                return ""
        return self.commit(ref) if branch else ""

    def branch(self) -> str:
        """Return the branch that is checked out, or "" if none is."""
        if folders := self.plain_folders():
            named = PLAIN_HEAD.fullmatch(RefFiles(folders.own).read("HEAD", 4096))
            # Git would follow a branch that is itself symbolic.
            if named and OBJECT_ID.fullmatch(RefFiles(folders.common).read(named[1], 100).strip()):
                return named[2]
        return self.run("symbolic-ref", "--quiet", "HEAD", ok=(0, 1)).removeprefix("refs/heads/")

    def uncommitted(self) -> list[str]:
        status = self.items("status", "--porcelain", "-z", "--no-renames", "-uall", "--ignore-submodules=none")
        return [line[3:] for line in status]

    def own_folder(self) -> Path:
        folders = self.plain_folders()
        return folders.own if folders else Path(self.run("rev-parse", "--absolute-git-dir"))

    def plain_folders(self) -> GitFolders | None:
        """Find the git folders of an ordinary checkout or worktree outside any sandbox, which saves running git."""
        if self.executor != DIRECT or "GIT_DIR" in self.variables:
            return None
        with suppress(OSError, ValueError):
            key, _colon, named = RefFiles(Path(self.folder)).read(".git", 4096).rstrip("\n").partition(": ")
            own = real(Path(self.folder, named if key == "gitdir" else ".git"))
            common = real(own / RefFiles(own).read("commondir", 4096).rstrip("\n"))
            if (own / "HEAD").is_file() and (common / "objects").is_dir() and not (common / "reftable").exists():
                return GitFolders(own, common)
        return None

    def ask_settings(self, *words: str) -> str:
        """Run a command that only reads git's settings. Within `settings_read_once`, repeat its first answer."""
        answers, key = _answers.get(), (self.folder, words, *self.variables.items())
        if answers is None or self.executor != DIRECT:
            return self.run(*words, ok=(0, 1))
        if key not in answers:
            answers[key] = self.run(*words, ok=(0, 1))
        return answers[key]

    def has_unfinished_merge(self) -> bool:
        own = self.own_folder()
        return any((own / name).exists() for name in UNFINISHED)

    def for_hooks(self) -> "Git":
        """Return the git with which a hook can use this one's index."""
        return self

    def has(self, tip: str, commit: str) -> bool:
        """Tell whether the commit is in the tip's history."""
        return self.attempt("merge-base", "--is-ancestor", commit, tip).returncode == 0

    def is_on(self, setting: str) -> bool:
        return self.ask_settings("config", "--type=bool", setting) == "true"

    def empty_tree(self) -> str:
        return self.run("hash-object", "-t", "tree", "--stdin")

    def subjects(self, *revisions: str) -> list[str]:
        """List each commit's short id and first line, for display."""
        log = ("log", "-z", "--no-show-signature", "--abbrev=8", "--format=%h %s", *revisions, "--")
        return [storable(line) for line in self.items(*log)]

    def filters_of(self, names: Iterable[str]) -> dict[str, str]:
        """Map each file's name to its `filter` attribute."""
        listed = "".join(f"{name}\0" for name in names)
        answers = self.run("check-attr", "-z", "--stdin", "filter", stdin=listed).split("\0")[:-1] if listed else []
        return dict(zip(answers[::3], answers[2::3], strict=True))

    def write_scratch_commit(self, tree: str, *parents: str, message: str = "") -> str:
        """Write a commit for Kandev's own use, which needs no author or key. No branch moves."""
        flags = [word for parent in parents for word in ("-p", parent)]
        return self.having(**NOBODY).run("commit-tree", "--no-gpg-sign", *flags, tree, stdin=message)

    def having(self, **variables: str) -> "Git":
        return replace(self, variables={**self.variables, **variables})

    def at(self, folder: str | Path) -> "Git":
        return replace(self, folder=str(folder))

    @contextmanager
    def on_spare_index(self, *, spare_objects: bool = False) -> Iterator["Git"]:
        """Yield a git that stages into a copy of the index. With `spare_objects`, new objects are temporary too."""
        index, objects = self.variables.get("GIT_INDEX_FILE", ""), ""
        if spare_objects or not index:
            index, objects = self.run("rev-parse", "--git-path", "index", "--git-path", "objects").split("\n")
        with temporary_folder() as folder:
            executor = self.executor.sharing(Share(folder, writable=True, private=True))
            git = replace(self.having(GIT_INDEX_FILE=f"{folder}/index"), executor=executor)
            with suppress(FileNotFoundError), self.executor.open(Path(self.folder, index)) as source:
                with Path(folder, "index").open("wb") as copy:
                    shutil.copyfileobj(source, copy)
                # With its time, by which git knows the files that it has to read again.
                os.utime(copy.name, ns=(0, os.fstat(source.fileno()).st_mtime_ns))
            if spare_objects:
                Path(folder, "objects/info").mkdir(parents=True)
                Path(folder, "objects/info/alternates").write_bytes(bytes(Path(self.folder, objects)))
                git = git.having(GIT_OBJECT_DIRECTORY=f"{folder}/objects")
            yield git


@contextmanager
def settings_read_once() -> Iterator[None]:
    """Ask git for each of the user's settings only once in this block. Nothing in it may change them."""
    token = _answers.set({})
    try:
        yield
    finally:
        _answers.reset(token)


def is_checkout(folder: Path) -> bool:
    # A sandbox leaves an empty .git in a plain folder.
    return (folder / ".git").is_file() or (folder / ".git/HEAD").exists()


def command_in(words: tuple[str, ...]) -> str:
    return next(word for word in words if word[0] != "-" and "=" not in word)


def _open_error_file() -> IO[bytes]:
    """Open a file for git's errors. On a pipe, git would die with the server, or a hook's job would keep it open."""
    if sys.platform == "linux":
        # In memory, since the error may be that the disk is full.
        return open_memory_file("git")
    return tempfile.TemporaryFile()


def _disk_note(folder: str) -> str:
    """Name a full disk, since git often says only that it was unable to write."""
    is_full = Path(folder).is_dir() and shutil.disk_usage(folder).free < 2**20
    return "\n" + sentences.DISK_FULL % folder if is_full else ""


def _failure_text(words: tuple[str, ...], done: subprocess.CompletedProcess[bytes]) -> str:
    if said := plain(storable(os.fsdecode(done.stderr))).strip():
        return sentences.GIT_SAID % "\n".join(said.split("\n")[-QUOTED_LINES:])
    command = command_in(words)
    if done.returncode < 0:
        return sentences.KILLED % {"command": command, "number": -done.returncode}
    return sentences.FAILED_SILENTLY % {"command": command, "number": done.returncode}
