"""Shows the paths in a tool call relative to the task's folder."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

# What agents call the argument that names a file.
PATH_ARGUMENTS = ("file_path", "filePath", "absolute_path", "notebook_path", "path")
ABOUT_FILES = ("read", "edit", "delete", "move", "search")


@dataclass(frozen=True)
class Link:
    path: str
    line: int | None = None

    @property
    def address(self) -> str:
        return f"#files?path={quote(self.path)}" + (f"&lines={self.line}" if self.line else "")


@dataclass(frozen=True)
class TaskFolder:
    """A task's folder, looked up only if a tool call is shown."""

    find: Callable[[], str]

    @cached_property
    def spellings(self) -> list[str]:
        """List the folder's path as stored and with symbolic links resolved, since an agent may use either."""
        folder = self.find().rstrip("/")
        return list(dict.fromkeys([folder, os.path.realpath(folder)])) if folder else []

    def shorten(self, text: str) -> str:
        for folder in self.spellings:
            # OpenCode's titles drop the first slash of a folder that is no repository.
            whole = rf"(?<![^\s'\"`=(])/{'?' if '/' in folder[1:] else ''}{re.escape(folder[1:])}"
            text = re.sub(rf"{whole}/?(?![^\s'\"`;)])", ".", text)
            text = re.sub(rf"{whole}/+", "", text)
        return text

    def shorten_request(self, text: str, call: dict[str, Any]) -> str:
        """Shorten a permission request. Paths in a command stay whole, since a `cd` could change their meaning."""
        return self.shorten(text) if call.get("kind") in ABOUT_FILES else text

    def link(self, path: str, line: int | None = None) -> Link | None:
        """Return a link to the file, or None for a path outside the folder."""
        named = PurePosixPath(path)
        named = next((named.relative_to(each) for each in self.spellings if named.is_relative_to(each)), named)
        return Link(str(named), line) if named.parts and not named.is_absolute() and ".." not in named.parts else None

    def links(self, call: dict[str, Any]) -> list[Link]:
        places = [*call.get("locations", []), *call.get("diffs", [])] or _in_arguments(call.get("input", ""))
        found: dict[str, Link] = {}
        for place in places:
            if link := self.link(place["path"], place.get("line")):
                found.setdefault(link.path, link)
        return list(found.values())


def _in_arguments(text: str) -> list[dict[str, Any]]:
    try:
        named = json.loads(text)
        return [{"path": named[name]} for name in PATH_ARGUMENTS if isinstance(named.get(name), str)]
    except (ValueError, RecursionError, AttributeError):
        return []
