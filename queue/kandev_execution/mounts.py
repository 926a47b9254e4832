"""The files that a sandbox sees, as bubblewrap's arguments. Everything is at the path that it has outside."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cache
from pathlib import Path, PurePath

# As the kernel has it.
MAX_LINKS = 40
# Only inside, where each process has its own.
OWN_COPIES, OWN_PROGRAMS = Path("/run/kandev/copies"), Path("/run/kandev/bin")


class Access(Enum):
    READ = "--ro-bind"
    WRITE = "--bind"
    NONE = "--tmpfs"


def _step(folder: str, name: str) -> tuple[str, bool]:
    """Return the path of this name in a folder, and whether it is a link."""
    path = os.path.normpath(f"{folder}/{name}").rstrip("/")
    return path, os.path.islink(path)


Step = Callable[[str, str], tuple[str, bool]]


@dataclass
class Mounts:
    """Of two that overlap, the deeper one decides. Paths are strings, since this runs before every git command."""

    access: dict[str, Access] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    stand_ins: dict[str, str] = field(default_factory=dict)

    def hide(self, paths: Iterable[PurePath]) -> None:
        self.access |= {os.path.realpath(path): Access.NONE for path in paths if os.path.exists(path)}

    def share(self, path: PurePath, access: Access) -> None:
        """Mount the path, even if it was hidden."""
        if target := self._follow(path):
            self.access[target] = access

    def offer(self, paths: Iterable[PurePath]) -> None:
        """Mount each path read-only, unless it is hidden or can be seen already."""
        # Many share their folders, and one look at each will do.
        step = cache(_step)
        for path in paths:
            target = self._follow(path, step)
            if target and target != "/" and self._above(target) in (None, Access.NONE):
                self.access.setdefault(target, Access.READ)

    def replace(self, path: PurePath, source: PurePath, access: Access = Access.READ) -> None:
        """Show another file in this one's place."""
        self.access[str(path)], self.stand_ins[str(path)] = access, str(source)

    def freeze(self, folders: Iterable[PurePath]) -> None:
        """Make all in these folders read-only. Call it last, since a link in a writable folder is never followed."""
        tops = tuple(f"{os.path.realpath(folder)}/" for folder in folders)
        for path, access in self.access.items():
            if access == Access.WRITE and f"{path}/".startswith(tops):
                self.access[path] = Access.READ

    def resolve(self, path: PurePath) -> Path | None:
        """Return its real path, or None if it is missing or lies behind a link that agents can write."""
        target, _links = self._trace(path)
        return Path(target) if target else None

    def shows(self, real_path: PurePath) -> bool:
        return self.access_to(real_path) != Access.NONE

    def access_to(self, real_path: PurePath) -> Access:
        return self.access.get(str(real_path)) or self._above(str(real_path)) or Access.NONE

    def arguments(self) -> list[str]:
        words, emptied = [], []
        for path, access in sorted((self._pins() | self.access).items()):
            above = self._above(path)
            if access != Access.NONE:
                if access != above or above == Access.WRITE or path in self.stand_ins:
                    words += [access.value, self.stand_ins.get(path, path), path]
            elif above in (Access.READ, Access.WRITE) or (above is None and self._holds_any(path)):
                emptied += [path] * os.path.isdir(path)
                words += [access.value, path] if os.path.isdir(path) else [Access.READ.value, os.devnull, path]
        for link, target in self.links.items():
            if self._above(link) in (None, Access.NONE):
                words += ["--symlink", target, link]
        # Or a write there would seem to work, and be lost.
        return words + [word for path in [*emptied, "/"] for word in ("--remount-ro", path)]

    def _pins(self) -> dict[str, Access]:
        """Mount the folders above each mount too. Otherwise one could be renamed, and the next sandbox miss it."""
        inside = [path for path in self.access if self._above(path) == Access.WRITE]
        folders = {folder for path in inside for folder in _parents(path)}
        return {folder: Access.WRITE for folder in folders if self._above(folder) == Access.WRITE}

    def _above(self, path: str) -> Access | None:
        while path := path.rpartition("/")[0]:
            if path in self.access:
                return self.access[path]
        return None

    def _holds_any(self, folder: str) -> bool:
        return any(path.startswith(f"{folder}/") for path, access in self.access.items() if access != Access.NONE)

    def _follow(self, path: PurePath, step: Step = _step) -> str | None:
        """Resolve it, and keep each link on the way, so that it is found by the same name inside."""
        target, links = self._trace(path, step)
        self.links |= links
        return target

    def _trace(self, path: PurePath, step: Step = _step) -> tuple[str | None, dict[str, str]]:
        reached, names, links = "", str(path).split("/")[::-1], {}
        for _link in range(MAX_LINKS):
            while names and not (found := step(reached, names[-1]))[1]:
                reached = found[0]
                names.pop()
            if not names:
                break
            if self._above(link := found[0]) == Access.WRITE:
                return None, {}
            target = links[link] = os.readlink(link)
            names[-1:] = target.split("/")[::-1]
            reached = "" if target.startswith("/") else reached
        return (None, {}) if names or not os.path.exists(reached) else (reached, links)


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
