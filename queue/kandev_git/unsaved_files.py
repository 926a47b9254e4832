"""Sorts the files that git does not hold into packages and caches, and those that somebody may have written."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache

from kandev_git.risky_names import has_risky_name
from kandev_git.safe_paths import open_file, open_folder, stat_or_none

# Tools mark the folders that they fill, and empty, by one of these in it.
MARKS = ("CACHEDIR.TAG", "pyvenv.cfg", "conda-meta", "composer/installed.json")
PACKAGE_FOLDERS = ("/node_modules", "/vendor/bundle")
MOST_SOURCE_BYTES = 2**20


def outside_caches(top: str, names: Iterable[str]) -> Iterator[tuple[str, str, os.stat_result]]:
    """Yield each name with each file, link and empty folder below it, other than packages, caches and bytecode."""
    is_cache = _cache_test(top)
    for name in names:
        waiting = [name.removesuffix("/")]
        while waiting:
            folder, _slash, leaf = (path := waiting.pop()).rpartition("/")
            is_bytecode = leaf.endswith(".pyc") and f"/{folder}".endswith("/__pycache__")
            if is_bytecode or is_cache(folder) or not (found := stat_or_none(top, path)):
                continue
            if not stat.S_ISDIR(found.st_mode):
                yield name, path, found
            elif not is_cache(path):
                inside = entries_in(top, path)
                waiting += inside
                if not inside:
                    yield name, path, found


def sources_among(top: str, names: Iterable[str], since_ns: int = 0) -> list[str]:
    """List the text files below these names that have changed since then. A secret is none, as it must never land."""
    return sorted(
        path
        for _name, path, found in outside_caches(top, names)
        if found.st_size <= MOST_SOURCE_BYTES and found.st_ctime_ns >= since_ns
        if "/.git/" not in path and not has_risky_name(path) and _is_text(top, path)
    )


def _cache_test(top: str) -> Callable[[str], bool]:
    @cache
    def is_cache(folder: str) -> bool:
        return bool(folder) and (
            f"/{folder}".endswith(PACKAGE_FOLDERS)
            or is_cache(folder.rpartition("/")[0])
            or any(stat_or_none(top, f"{folder}/{mark}") for mark in MARKS)
        )

    return is_cache


def entries_in(top: str, folder: str) -> list[str]:
    with suppress(OSError), open_folder(top, folder) as handle:
        return [f"{folder}/{each}" for each in os.listdir(handle)]  # noqa: PTH208
    return []


def _is_text(top: str, name: str) -> bool:
    with suppress(OSError), open_file(top, name) as file:
        return b"\0" not in file.read(8000)
    return False
