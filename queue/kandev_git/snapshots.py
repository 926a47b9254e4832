"""A folder's files as they are now, committed or not, read without touching its index or its branch."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass, field
from functools import cached_property
from pathlib import Path

from kandev_git.byproducts import Byproducts
from kandev_git.commands import Git
from kandev_git.trusted import TrustedGit

# An untracked file above this, such as a data set, is known by its size and time alone.
LARGE_BYTES = 32 * 2**20
GITLINK = "160000"
# In `ls-files -v --stage`: submodules, and files that git was told to overlook.
SPECIAL = re.compile(rf"\0(. {GITLINK}|[hsS] \d+) (\w+) \d\t([^\0]+)")
STATUS = ("status", "--porcelain=2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "-uall")
UPDATE = (
    "-c",
    "core.splitIndex=false",
    "-c",
    "core.safecrlf=false",
    "-c",
    "core.ignoreStat=false",
    "update-index",
    "-z",
)
MOST_CACHED = 1000

# By commit. Its id has been checked against its contents, so the answer holds in any repository.
_submodules_in: dict[str, dict[str, str]] = {}


@dataclass(frozen=True)
class Index:
    """What the index has and `git status` does not report."""

    # Each submodule's commit, by its path.
    submodules: dict[str, str]
    # Marked assume-unchanged or skip-worktree.
    overlooked: list[str]


@dataclass
class Snapshot:
    # Uses a spare index, in which the files are staged.
    git: Git
    # Blank before the first commit, and on no branch.
    head: str = ""
    branch: str = ""
    # Why the commit that is checked out cannot be used. `head` is then the last one that could.
    problem: str = ""
    has_conflicts: bool = False
    # As `git status` has them.
    reported: list[str] = field(default_factory=list)
    # With those that only a command has made, which are in `byproducts` too.
    ignored: list[str] = field(default_factory=list)
    byproducts: list[str] = field(default_factory=list)
    # Too large or unreadable, and so not in the tree.
    left_out: dict[str, os.stat_result] = field(default_factory=dict)
    # Submodules and other repositories in the folder. The tree has only their commits' ids.
    inner: dict[str, "Snapshot"] = field(default_factory=dict)
    # Submodules that are not checked out, and that files were written into. The tree has those files.
    written_over: list[str] = field(default_factory=list)

    @cached_property
    def tree(self) -> str:
        return self.git.run("-c", "core.splitIndex=false", "write-tree")

    @cached_property
    def uncommitted(self) -> list[str]:
        if not (isinstance(self.git, TrustedGit) and self.reported and self.head):
            return self.reported
        # Nothing is ever added to Kandev's own index, so it reports a file whose change a filter strips.
        differing = {*self.git.items("diff-tree", "-r", "-z", "--name-only", self.head, self.tree), *self.left_out}
        return [name for name in self.reported if name in differing or name.endswith("/")]

    @property
    def state(self) -> str:
        """Return a digest of the files. Committing them does not change it."""
        left_out = sorted((name, stat.st_size, stat.st_mtime_ns) for name, stat in self.left_out.items())
        inner = sorted((name, files.state) for name, files in self.inner.items())
        return hashlib.sha256(ascii((self.tree, left_out, inner)).encode()).hexdigest()[:32]

    def write_whole_tree(self) -> str:
        """Write a tree that also has the files that were left out."""
        _update(self.git, list(self.left_out), "--add", "--replace", "--stdin")
        return self.git.run("write-tree")

    def add_ignored(self, names: list[str]) -> None:
        """Add these ignored files to the tree."""
        _update(self.git, names, "--force-remove", "--stdin")
        _update(self.git, names, "--add", "--stdin")
        vars(self).pop("tree", None)
        self.ignored = sorted({*self.ignored} - {*names})

    def every_ignored(self) -> list[str]:
        return [prefix + name for prefix, part in self.walk() for name in part.ignored]

    def every_byproduct(self) -> list[str]:
        return [prefix + name for prefix, part in self.walk() for name in part.byproducts]

    def every_loose(self) -> list[str]:
        """List all that no commit holds as it is, in inner repositories too."""
        return [prefix + name for prefix, part in self.walk() for name in [*part.ignored, *part.reported]]

    def walk(self, prefix: str = "") -> Iterator[tuple[str, "Snapshot"]]:
        """Yield this and each repository inside it, with the prefix of its files' paths."""
        yield prefix, self
        for name, files in self.inner.items():
            yield from files.walk(f"{prefix}{name}/")


@contextmanager
def snapshot_of(
    git: Git,
    *,
    keep: bool = False,
    index: Index | None = None,
    plain: Git | None = None,
    byproducts: Byproducts | None = None,
    base: str = "",
) -> Iterator[Snapshot]:
    """Yield a snapshot. With `keep`, the files' contents go into the repository. Otherwise nothing is written there.

    `git` may be on a copy of the index, which has been read. Then `plain` is the git that is on none.
    `byproducts` are left out, even if they were committed, unless the branch `base` has them.
    """
    with ExitStack() as stack:
        files = Snapshot(stack.enter_context(git.on_spare_index(spare_objects=not keep)))
        if isinstance(files.git, TrustedGit) and "GIT_INDEX_FILE" not in git.variables:
            index = _index_of_head(files.git)
        folder, index = Path(git.folder), index or read_index(files.git)
        submodules, files.ignored = index.submodules, list(index.overlooked)
        # Git does not look into a submodule's folder, even where no submodule is.
        suspects = [name for name in submodules if _holds_loose_files(folder / name)]
        _update(files.git, suspects, "--force-remove", "--stdin")
        changed, deleted, untracked = _read_status(files)
        if isinstance(files.git, TrustedGit):
            files.head, files.branch, files.problem = astuple(files.git.head)
            if not suspects:
                files.git.save_index()
        if byproducts:
            deleted += _leave_out(files, byproducts, untracked, submodules, base)
            changed, untracked = (_without(names, files.byproducts) for names in (changed, untracked))
        files.written_over = [name for name in suspects if any(each.startswith(f"{name}/") for each in untracked)]
        innocent = [f"{GITLINK} {submodules[name]}\t{name}" for name in suspects if name not in files.written_over]
        _update(files.git, innocent, "--index-info")
        files.reported = [name for name in files.reported if name not in suspects]

        repositories = [name.removesuffix("/") for name in untracked if name.endswith("/")]
        for name in [*submodules, *repositories]:
            if not (folder / name).is_symlink() and (folder / name / ".git").exists():
                inner = snapshot_of((plain or git).at(folder / name), keep=keep, byproducts=byproducts)
                files.inner[name] = stack.enter_context(inner)
                files.problem = files.problem or files.inner[name].problem
                if files.inner[name].head not in ("", submodules.get(name)):
                    changed.append(name)
        new = [name for name in untracked if not name.endswith("/")]
        taken = [*_readable(files, changed), *_readable(files, new, LARGE_BYTES)]
        _update(files.git, deleted, "--force-remove", "--stdin")
        _update(files.git, taken, "--add", "--remove", "--replace", "--stdin")
        yield files


def _leave_out(
    files: Snapshot, byproducts: Byproducts, untracked: list[str], submodules: Iterable[str], base: str
) -> list[str]:
    """Count the byproducts as ignored, and return those of them that the index has."""
    prefix = f"{files.git.folder}/".removeprefix(f"{byproducts.top}/")
    loose, staged = [name for name in untracked if byproducts.holds(prefix + name)], []
    if base:
        apart = (*(f"{name}/" for name in submodules), *(name for name in untracked + files.ignored if name[-1] == "/"))
        others = _without(byproducts.made, untracked + files.ignored)
        staged = [name for name in others if not name.startswith(apart) and byproducts.is_known(name)]
    if staged and (tip := files.git.tip(base)):
        staged = _without(staged, files.git.items("ls-tree", "-r", "-z", "--name-only", tip))
    files.byproducts = [*loose, *staged]
    files.ignored += files.byproducts
    files.reported = _without(files.reported, files.byproducts)
    return [name.removesuffix("/") for name in staged]


def _without(names: Iterable[str], others: Iterable[str]) -> list[str]:
    unwanted = set(others)
    return [name for name in names if name not in unwanted]


def _update(git: Git, items: list[str], *flags: str) -> None:
    if items:
        git.run(*UPDATE, *flags, stdin="".join(f"{item}\0" for item in items))


def read_index(spare: Git) -> Index:
    submodules, overlooked = {}, []
    for kind, key, name in SPECIAL.findall("\0" + spare.run("ls-files", "-v", "--stage", "-z")):
        if kind.endswith(GITLINK):
            submodules[name] = key
        # In Kandev's own index only a sparse checkout sets a mark, and git drops that if the file is there.
        elif not isinstance(spare, TrustedGit) and (kind[0] == "h" or os.path.lexists(f"{spare.folder}/{name}")):
            overlooked.append(name)
    # With this setting git marks every file so. Without it, somebody wants these edits kept out of commits.
    if overlooked and spare.is_on("core.ignoreStat"):
        _update(spare, overlooked, "--no-assume-unchanged", "--stdin")
        return Index(submodules, [])
    return Index(submodules, overlooked)


def _index_of_head(git: TrustedGit) -> Index:
    """Read it from the commit, of which Kandev's own index is a copy. Only folders and submodules need be listed."""
    if (submodules := _submodules_in.get(commit := git.head.commit)) is None:
        listing = git.items("ls-tree", "-r", "-d", "-z", commit) if commit else []
        links = (entry.split("\t", 1) for entry in listing if entry.startswith(GITLINK))
        submodules = {name: fields.split()[2] for fields, name in links}
        if len(_submodules_in) >= MOST_CACHED:
            _submodules_in.clear()
        _submodules_in[commit] = submodules
    return Index(submodules, [])


def _holds_loose_files(folder: Path) -> bool:
    return folder.is_dir() and not (folder / ".git").exists() and any(folder.iterdir())


def _read_status(files: Snapshot) -> tuple[list[str], list[str], list[str]]:
    """List the changed, deleted and untracked files. An untracked repository's name ends in a slash."""
    changed: list[str] = []
    deleted: list[str] = []
    untracked = []
    # Kandev's own index is refreshed on the way, since no other git ever does that.
    git = files.git.having(GIT_OPTIONAL_LOCKS="1") if isinstance(files.git, TrustedGit) else files.git
    for line in git.items(*STATUS, "--ignored=matching", "--ignore-submodules=dirty"):
        kind, rest = line.split(" ", 1)
        if kind == "#":
            header, value = rest.split(" ", 1)
            if header == "branch.oid" and value != "(initial)":
                files.head = value
            elif header == "branch.head" and value != "(detached)":
                files.branch = value
        elif kind == "!":
            files.ignored.append(rest)
        elif kind == "?":
            untracked.append(rest)
        else:
            letters, *_details, name = rest.split(" ", 9 if kind == "u" else 7)
            files.reported.append(name)
            files.has_conflicts |= kind == "u"
            if letters[1] != ".":
                (deleted if kind == "1" and letters[1] == "D" else changed).append(name)
    files.reported += untracked
    return changed, deleted, untracked


def _readable(files: Snapshot, names: list[str], most_bytes: int | None = None) -> Iterator[str]:
    for name in names:
        path = Path(files.git.folder, name)
        try:
            stat = path.lstat()
        except OSError:
            yield name
            continue
        if (most_bytes and stat.st_size > most_bytes) or not (path.is_symlink() or os.access(path, os.R_OK)):
            files.left_out[name] = stat
        else:
            yield name
