"""Git for a sandboxed folder, on a git folder that only Kandev writes: the store.

Of the agent's clone it takes the id of the commit that is checked out, and that commit's objects once they are checked.
A command that needs only objects runs outside, where it has no work tree. Any other runs in the sandbox, since it may
follow a link or start a filter. There it can write only a spare index and new objects, which are checked too.
"""

import hashlib
import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from filelock import FileLock

from kandev.core.database import release_connection
from kandev.core.files import write_whole
from kandev.core.scratch import temporary_folder
from kandev_execution.executors import DIRECT
from kandev_execution.shares import Share
from kandev_git import sentences
from kandev_git.commands import HOOKS_OFF, UNFINISHED, Git, GitFailed, command_in, is_checkout
from kandev_git.git_settings import as_file, read_settings
from kandev_git.ref_files import OBJECT_ID, RefFiles
from kandev_git.safe_paths import stat_or_none
from kandev_git.transfer import copy_commits, copy_loose_objects

OUTSIDE = {
    *("cat-file", "commit-tree", "diff", "diff-tree", "for-each-ref", "hash-object", "log", "ls-files", "ls-tree"),
    *("merge-base", "pack-objects", "rev-list", "rev-parse", "update-ref", "write-tree"),
}
# With these, one of those needs the folder's attributes.
NEEDS_FOLDER = ("--filters", ":(exclude,attr:")
# They outrank the user's own, so that the index is one file, and hides no change.
SETTINGS = dict.fromkeys(["core.ignorestat", "core.splitindex", "core.untrackedcache", "index.sparse"], "false")
SPARSE = "info/sparse-checkout"
UNBORN = "ref: refs/heads/unborn"


@dataclass(frozen=True)
class Head:
    # Blank before the first commit, and on no branch.
    commit: str = ""
    branch: str = ""
    # Why the commit that the agent has checked out was refused. `commit` is then the last sound one.
    problem: str = ""


@dataclass(frozen=True, kw_only=True)
class TrustedGit(Git):
    # The store borrows the repository's objects, and the agent's clone borrows from both.
    store: Path
    clone: Path
    lock: Path
    repository: Git
    # The prefix of the repository's refs whose commits all three have.
    pins: str
    # Known once it is on a spare index.
    head: Head = Head()

    @property
    def inside(self) -> Git:
        """Return the git of the agent's clone."""
        return Git(self.folder, self.executor, locks=self.locks, seconds=self.seconds)

    def attempt(
        self, *words: str, stdin: str | IO[bytes] = "", into: IO[bytes] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        if command_in(words) in OUTSIDE and not any(word.startswith(NEEDS_FOLDER) for word in words):
            # Only the user's attributes, so that an agent cannot have a text file shown as binary. Unless it is
            # given another tree, git 2.43 reads those of HEAD.
            own = f"core.attributesFile={self.repository.folder}/.gitattributes"
            attributes = ("-c", own, "-c", "attr.tree=refs/heads/unborn")
            with _keeping_time(self.variables.get("GIT_INDEX_FILE")):
                return self._outside().attempt(*attributes, *words, stdin=stdin, into=into)
        # A big file would go into a pack, and only loose objects are taken from the sandbox.
        settings = SETTINGS | {"core.bigfilethreshold": "1000g", "lfs.storage": str(self.clone / "lfs")}
        flags = [word for name, value in settings.items() for word in ("-c", f"{name}={value}")]
        try:
            with self._confined() as git:
                return git.attempt(*flags, *words, stdin=stdin, into=into)
        except OSError as error:
            raise GitFailed(sentences.CANNOT_WRITE % {"folder": self.store, "cause": error.strerror}) from None

    def tip(self, branch: str) -> str:
        return self.repository.tip(branch)

    def at(self, folder: str | Path) -> Git:
        """Return the git for a repository inside the folder, and make its store if need be."""
        if Path(folder) == Path(self.folder):
            return self
        name = Path(folder).relative_to(self.folder)
        store = self.store / "inner" / hashlib.sha256(bytes(name)).hexdigest()[:32]
        own_copy = self.repository.at(self.repository.folder / name)
        inner = replace(InnerGit(**vars(self), outer=self), folder=str(folder), store=store, repository=own_copy)
        inner = replace(inner, variables={}, head=Head())
        inner.make_store()
        return inner

    def has_unfinished_merge(self) -> bool:
        """Ask the agent's clone, whose word can only hold a merge back."""
        is_marked = any(stat_or_none(self.clone, name) for name in UNFINISHED)
        return is_marked or bool(self.inside.attempt("ls-files", "--unmerged").stdout)

    def is_sparser_inside(self, changed: Collection[str]) -> bool:
        """Tell whether one of these files is missing only because the agent's clone is sparse. That blocks a merge."""
        if RefFiles(self.clone).read(SPARSE) == RefFiles(self.store).read(SPARSE):
            return False
        skipped = {entry[2:] for entry in self.inside.items("ls-files", "-t", "-z") if entry.startswith("S")}
        return any(not stat_or_none(self.folder, name) for name in skipped.intersection(changed))

    def for_hooks(self) -> Git:
        """Return the clone's git on this spare index, which cannot be trusted afterwards."""
        index = self.variables["GIT_INDEX_FILE"]
        executor = self.executor.sharing(Share(Path(index).parent, writable=True, private=True))
        return replace(self.inside.having(GIT_INDEX_FILE=index), executor=executor)

    def copy_from_clone(self, *commits: str) -> None:
        """Copy these from the clone unless they are here. Raise `GitFailed` if one is not sound."""
        source = Git(str(self.clone), self.executor, {"GIT_DIR": str(self.clone)})
        copy_commits(source, self._outside(), commits, self._shared(), self.store)

    def copy_to_repository(self, commit: str) -> None:
        """Copy one from here, or else from the clone, into the repository."""
        if self.repository.attempt("rev-list", "--quiet", "--objects", commit, "--not", "--branches", "--").returncode:
            self.copy_from_clone(commit)
            copy_commits(self._outside(), self.repository, [commit], self._shared(), self.store)

    @contextmanager
    def on_spare_index(self, *, spare_objects: bool = False) -> Iterator["TrustedGit"]:
        with ExitStack() as stack:
            index, head = stack.enter_context(temporary_folder()) / "index", self.head
            if own := self.variables.get("GIT_INDEX_FILE"):
                shutil.copy2(own, index)
            else:
                head = self._follow_head(index)
            variables = {**self.variables, "GIT_INDEX_FILE": str(index)}
            if spare_objects:
                variables["GIT_OBJECT_DIRECTORY"] = str(self._borrowing(stack.enter_context(temporary_folder())))
            yield replace(self, head=head, variables=variables)

    def adopt_index(self) -> None:
        """Start from the clone's index. No agent may have had that yet."""
        with self._locked():
            self._write_head(UNBORN)
            self._replace_index(self.clone / "index")

    def save_index(self) -> None:
        """Keep the times that git has refreshed in the spare index, so that those files are not read again."""
        spare = Path(self.variables["GIT_INDEX_FILE"])
        with suppress(OSError), self._locked():
            is_newer = spare.stat().st_mtime_ns > (self.store / "index").stat().st_mtime_ns
            if is_newer and RefFiles(self.store).head() == self.head.commit:
                self._replace_index(spare)

    def _follow_head(self, spare: Path) -> Head:
        """Make the index that of the commit which the agent has checked out, and copy it to `spare`."""
        with self._locked():
            head, last = self._claimed_head(), RefFiles(self.store).head()
            if not last or last != head.commit:
                try:
                    self._move_head(head.commit, spare)
                    return head
                except GitFailed as error:
                    head = Head(last or self._first_head(), head.branch, str(error))
            if last:
                shutil.copy2(self.store / "index", spare)
            else:
                self._move_head(head.commit, spare)
            return head

    def _claimed_head(self) -> Head:
        claimed = RefFiles(self.clone)
        return Head(claimed.head(), claimed.branch())

    def _first_head(self) -> str:
        return self.repository.commit(f"{self.pins}/work")

    def _move_head(self, commit: str, spare: Path) -> None:
        git = self._outside().having(GIT_INDEX_FILE=str(spare))
        try:
            if commit:
                self.copy_from_clone(commit)
                if git.commit(commit) != commit:
                    raise GitFailed(sentences.NO_COMMIT)
            with suppress(FileNotFoundError):
                shutil.copy2(self.store / "index", spare)
            with _keeping_time(str(spare)):
                git.run("read-tree", *(["--reset", "-i", commit] if commit else ["--empty"]))
                if (self.store / SPARSE).exists():
                    with temporary_folder() as empty:
                        git.having(GIT_WORK_TREE=str(empty)).at(empty).run("sparse-checkout", "reapply")
            # A kill in between must not leave the old commit with the new index.
            self._write_head(UNBORN)
            self._replace_index(spare)
            self._write_head(commit or UNBORN)
        except OSError as error:
            raise GitFailed(sentences.CANNOT_WRITE % {"folder": self.store, "cause": error.strerror}) from None

    def _write_head(self, text: str) -> None:
        write_whole(self.store / "HEAD", f"{text}\n")

    def _replace_index(self, spare: Path) -> None:
        shutil.copy2(spare, self.store / "index.new")
        (self.store / "index.new").replace(self.store / "index")

    def _shared(self) -> list[str]:
        return self.repository.run("for-each-ref", "--format=%(objectname)", self.pins).split()

    def _locked(self) -> FileLock:
        release_connection()
        return FileLock(self.lock)

    def _outside(self) -> Git:
        variables = {**HOOKS_OFF, **self.variables, "GIT_DIR": str(self.store)}
        return Git(str(self.store), DIRECT, variables, self.locks, self.seconds)

    @property
    def _objects(self) -> Path:
        return Path(self.variables.get("GIT_OBJECT_DIRECTORY") or self.store / "objects")

    def _borrowing(self, folder: Path) -> Path:
        (folder / "objects/info").mkdir(parents=True)
        (folder / "objects/info/alternates").write_bytes(bytes(self._objects))
        return folder / "objects"

    @contextmanager
    def _confined(self) -> Iterator[Git]:
        """Yield the git for one command in the sandbox, and then take in what it has written."""
        with temporary_folder() as folder:
            objects, index = self._borrowing(folder), self.variables.get("GIT_INDEX_FILE")
            places = {"GIT_DIR": str(self.store), "GIT_WORK_TREE": self.folder, "GIT_OBJECT_DIRECTORY": str(objects)}
            if index:
                # With its time, by which git tells the entries that it cannot trust.
                shutil.copy2(index, folder / "index")
                places["GIT_INDEX_FILE"] = str(folder / "index")
            shares = Share(self.store), Share(self._objects), Share(folder, writable=True, private=True)
            yield replace(self.inside, executor=self.executor.sharing(*shares), variables={**self.variables, **places})
            copy_loose_objects(folder, self._objects)
            if index and stat.S_ISREG((folder / "index").lstat().st_mode):
                (folder / "index").replace(index)


@dataclass(frozen=True, kw_only=True)
class InnerGit(TrustedGit):
    """For a submodule or another repository in the folder. Its store has single commits, without their history.

    `repository` is the user's own copy of it, which may not exist.
    """

    outer: TrustedGit

    def at(self, folder: str | Path) -> Git:
        return self if Path(folder) == Path(self.folder) else self.outer.at(folder)

    def make_store(self) -> None:
        if self.store.exists():
            return
        with self._locked():
            if not self.store.exists():
                draft = replace(self, store=self.store.with_suffix(".new"))
                try:
                    draft._fill_store()
                    draft.store.rename(self.store)
                except OSError as error:
                    raise GitFailed(sentences.CANNOT_WRITE % {"folder": self.store, "cause": error.strerror}) from None

    def copy_from_clone(self, *commits: str) -> None:
        store, last = self._outside(), RefFiles(self.store).head()
        for commit in commits:
            if not OBJECT_ID.fullmatch(commit):
                raise GitFailed(sentences.NO_COMMIT)
            whole = ("rev-list", "--quiet", "--objects", commit, "--")
            if not store.attempt(*whole).returncode:
                continue
            with (self.store / "shallow").open("a") as shallow:
                shallow.write(f"{commit}\n")
            known = f"^{last}^{{tree}}\n" if last and self.inside.commit(last) else ""
            with tempfile.TemporaryFile(dir=self.store) as pack:
                wanted = f"--shallow {commit}\n{commit}\n{known}"
                self.inside.run("pack-objects", "--quiet", "--revs", "--stdout", stdin=wanted, into=pack)
                pack.seek(0)
                store.run("index-pack", "--strict", "--stdin", stdin=pack)
            store.run(*whole)

    def _claimed_head(self) -> Head:
        return Head(self.inside.commit("HEAD"), self.inside.branch())

    def _first_head(self) -> str:
        return ""

    def _fill_store(self) -> None:
        shutil.rmtree(self.store, ignore_errors=True)
        for name in ("refs", "objects/pack"):
            (self.store / name).mkdir(parents=True)
        is_long = self.inside.run("rev-parse", "--show-object-format") == "sha256"
        settings = {"core.repositoryformatversion": "1", "extensions.objectformat": "sha256" if is_long else "sha1"}
        if is_checkout(Path(self.repository.folder)):
            settings |= read_settings(self.repository, r"^filter\.")
            if (keys := self.repository.own_folder() / "git-crypt").is_dir():
                (self.store / keys.name).symlink_to(keys)
        (self.store / "config").write_bytes(os.fsencode(as_file(settings | {"core.bare": "true"} | SETTINGS)))
        self._write_head(UNBORN)
        # A repository that is older than its store has the task's checkpoints.
        for commit in self.inside.run("for-each-ref", "--format=%(objectname) %(parent)", "refs/kandev").split():
            with suppress(GitFailed):
                self.copy_from_clone(commit)


@contextmanager
def _keeping_time(index: str | None) -> Iterator[None]:
    """Keep an index's time, by which git knows the files to read again. With no work tree it cannot mark them."""
    before = Path(index).stat() if index and Path(index).exists() else None
    yield
    if index and before:
        os.utime(index, ns=(before.st_atime_ns, before.st_mtime_ns))
