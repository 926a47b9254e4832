"""The files that lie beside the repositories of a folder, such as its AGENTS.md. No repository holds them."""

import json
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from kandev.core.files import write_whole
from kandev_execution.shares import data_folders
from kandev_git.byproducts import Byproducts, fingerprint
from kandev_git.checkpoints.detail_store import DetailStore
from kandev_git.risky_names import has_risky_name
from kandev_git.safe_paths import create_file, has_twin, open_file, open_folder, open_parent, stat_or_none
from kandev_git.snapshots import LARGE_BYTES
from kandev_git.unsaved_files import entries_in, outside_caches, sources_among

MOST_FILES = 2000
# Any other hidden name may be a login, and is copied only if it is asked for.
SETTINGS = {
    *(".agents", ".claude", ".codex", ".cursor", ".cursorrules", ".gemini", ".opencode"),
    *(".editorconfig", ".nvmrc", ".python-version", ".tool-versions"),
}
PRIVATE = re.compile(r"\..*|.+\.(pem|key)|.+\.local\..+|auth\.json|secrets?(\..+)?")
# A folder with one of these in it is a repository, an environment or a cache.
MARKS = (".git", "pyvenv.cfg", "CACHEDIR.TAG")


@dataclass(frozen=True)
class PlainFiles:
    # The folder with the worktrees, and the one with their repositories.
    top: str
    source: str
    prefixes: Collection[str]

    def copy(self, patterns: Collection[str]) -> list[str]:
        """Copy those that the top lacks, and return the entries that were too large. `patterns` name further files."""
        too_large, copied = [], []
        for entry in self._entries(self.source):
            if stat_or_none(self.top, entry):
                continue
            if (names := self._to_copy(entry, patterns)) is None:
                too_large.append(entry)
            else:
                self._copy_entry(entry, names)
                copied.append(entry)
        self.record(copied)
        return too_large

    def changed(self) -> list[str]:
        """List the entries that would be lost with the top: neither the source's, nor as they were recorded."""
        known, aside = self._recorded(), self.byproducts().now_aside()
        here = [
            name
            for name in self.entries()
            if not stat_or_none(self.top, f"{name}/CACHEDIR.TAG")
            and not (name in known and known[name] == fingerprint(self.top, name))
            and not has_twin(self.top, name, self.source)
        ]
        return sorted({*here, *map(self._entry_of, aside)})

    def byproducts(self) -> Byproducts:
        return Byproducts.load(self.top, DetailStore.of(self.top).folder)

    def originals(self, patterns: Collection[str]) -> set[str]:
        """List the source's files that a new task would get copies of."""
        return {name for entry in self._entries(self.source) for name in self._to_copy(entry, patterns) or ()}

    def differing(self, originals: set[str]) -> list[str]:
        """List what the top has that a new task would not. A folder with no original in it is named whole, with a /."""
        shared = {str(above) for name in originals for above in PurePosixPath(name).parents}
        names, waiting = [], self.entries()
        while waiting:
            if not (found := stat_or_none(self.top, name := waiting.pop())):
                continue
            if not stat.S_ISDIR(found.st_mode):
                names += [] if name in originals and self._is_as_copied(name, found) else [name]
            elif name in shared:
                waiting += entries_in(self.top, name)
            else:
                names.append(f"{name}/")
        return sorted(names)

    def begin_test(self, originals: set[str]) -> Byproducts:
        """Give the top the source's files in place of the task's, except for what the set-up made, and secrets."""
        left, differing = self.byproducts(), self.differing(originals)
        spared = {name for name in left.spared if name not in originals or left.is_known(name)}
        own = [name for name in differing if name not in spared and not has_risky_name(name)]
        edited = originals.intersection(own)
        deleted = {name for name in originals if not (has_risky_name(name) or stat_or_none(self.top, name))}
        shutil.rmtree(left.to_lend, ignore_errors=True)
        lent = []
        for name in sorted(edited | deleted):
            # On a full disk the test goes without, and still does not run the task's own.
            with suppress(OSError):
                self._copy_file(name, left.to_lend)
                lent.append(name)
        left.begin(differing, sorted({*edited, *sources_among(self.top, own)}), lent)
        return left

    def record(self, names: Collection[str]) -> None:
        """Note that these entries, as they are now, are nobody's work."""
        known = self._recorded() | {name: fingerprint(self.top, name) for name in names}
        self._record.parent.mkdir(0o700, parents=True, exist_ok=True)
        write_whole(self._record, json.dumps(known))

    def files_to_save(self) -> Iterator[str]:
        for _name, path, found in outside_caches(self.top, self.changed()):
            if stat.S_ISREG(found.st_mode) and found.st_size <= LARGE_BYTES:
                yield path

    def entries(self) -> list[str]:
        return self._entries(self.top)

    def _entries(self, top: str) -> list[str]:
        """List what lies at the top and in the folders that lead to a repository."""
        between = {prefix.partition("/")[0] + "/" for prefix in self.prefixes} - {*self.prefixes}
        names: list[str] = []
        for folder in ["", *between]:
            with suppress(OSError), open_folder(top, folder) as handle:
                names += [folder + name for name in os.listdir(handle)]  # noqa: PTH208
        return sorted(name for name in names if name != ".git" and f"{name}/" not in {*between, *self.prefixes})

    def _entry_of(self, name: str) -> str:
        first = name.partition("/")[0]
        is_between = any(prefix.startswith(f"{first}/") for prefix in self.prefixes)
        return "/".join(name.split("/")[:2]) if is_between else first

    def _to_copy(self, entry: str, patterns: Collection[str]) -> list[str] | None:
        """List the files of the source's entry, or return None if it is too large."""
        names, size = [], 0
        for name, found in _wanted(self.source, entry, patterns, data_folders()):
            names.append(name)
            if (size := size + found.st_size) > LARGE_BYTES or len(names) > MOST_FILES:
                return None
        return names

    def _is_as_copied(self, name: str, found: os.stat_result) -> bool:
        original = stat_or_none(self.source, name)
        differing_bits = original.st_mode ^ found.st_mode if original else 0
        if not original or stat.S_IFMT(differing_bits) or differing_bits & stat.S_IXUSR:
            return False
        if stat.S_ISLNK(found.st_mode):
            return Path(self.top, name).readlink() == Path(self.source, name).readlink()
        return has_twin(self.top, name, self.source)

    def _copy_file(self, name: str, target: Path) -> None:
        target.mkdir(0o700, parents=True, exist_ok=True)
        with open_parent(target, name, create=True) as (folder, leaf):
            if (source := Path(self.source, name)).is_symlink():
                os.symlink(source.readlink(), leaf, dir_fd=folder)
                return
            with open_file(self.source, name) as original, create_file(folder, leaf) as copy:
                shutil.copyfileobj(original, copy)
                os.fchmod(copy.fileno(), os.fstat(original.fileno()).st_mode & 0o777)

    def _copy_entry(self, entry: str, names: list[str]) -> None:
        """Copy it whole or not at all, since an entry that is there is never copied again."""
        drafts = DetailStore.of(self.top).folder / f"draft-{os.urandom(4).hex()}"
        try:
            for name in names:
                self._copy_file(name, drafts)
            # Another start of the task may have been first.
            if names and not stat_or_none(self.top, entry):
                with open_parent(self.top, entry, create=True) as (folder, leaf):
                    os.rename(drafts / entry, leaf, dst_dir_fd=folder)
        finally:
            shutil.rmtree(drafts, ignore_errors=True)

    @property
    def _record(self) -> Path:
        return DetailStore.of(self.top).folder / "plain.json"

    def _recorded(self) -> dict[str, str]:
        return dict(json.loads(self._record.read_text())) if self._record.exists() else {}


def _wanted(
    source: str, name: str, patterns: Collection[str], private: set[Path], *, is_shy: bool = False
) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the files to copy. In a folder that `is_shy`, those are only the ones that a pattern names."""
    path, found = Path(source, name), stat_or_none(source, name)
    if not found or path in private or not os.access(path, os.R_OK, follow_symlinks=False):
        return
    is_shy = is_shy or (name not in SETTINGS and bool(PRIVATE.fullmatch(path.name.lower())))
    if stat.S_ISDIR(found.st_mode):
        is_foreign = path.name == "node_modules" or any(stat_or_none(path, mark) for mark in MARKS)
        if not is_foreign and (patterns or not is_shy):
            for child in sorted(path.iterdir()):
                yield from _wanted(source, f"{name}/{child.name}", patterns, private, is_shy=is_shy)
        return
    is_named = any("" in rests_of(pattern.rstrip("/"), name) for pattern in patterns)
    if (stat.S_ISREG(found.st_mode) or path.is_symlink()) and (is_named or not (is_shy or has_risky_name(name))):
        yield name, found


def rests_of(pattern: str, path: str) -> set[str]:
    """Return what is left of a glob below this path. It has "" if the glob takes in the path itself."""
    if not (pattern and path):
        return {pattern}
    (first, _slash, rest), (name, _slash, below) = pattern.partition("/"), path.partition("/")
    if first == "**":
        return rests_of(rest, path) | rests_of(pattern, below)
    return rests_of(rest, below) if fnmatchcase(name, first) else set()
