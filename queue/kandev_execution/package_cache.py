"""A workspace's downloaded packages, which its sandboxes can only read.

Bubblewrap 0.8 has no overlay, and a hard link would let one task rewrite another's file. So each home gets caches of
its own, made of symbolic links to what a tool never changes, and copies of the indexes that it does.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kandev.core.scratch import remove_folder
from kandev.core.text import new_id
from kandev_execution.shares import real

# By folder in the home: the paths in it that are linked, and the files that are copied.
CACHES = {
    ".npm/_cacache": (r"content-v2/\w+/\w+/\w+/\w+", r"index-v5/.+"),
    ".cache/yarn": (r"v\d+/npm-[^/]+", ""),
    # Pip replaces a file, and never writes into one.
    ".cache/pip": (r"http[^/]*(/\w){5}/[^/]+|wheels/.+\.whl", r"wheels/.+\.json"),
    ".cache/uv": (r"archive-v\d+/[^/]+", r"(wheels|simple)-v\d+/.+(?<!\.lock)"),
    ".cargo/registry/cache": (r"[^/]+/[^/]+\.crate", ""),
    ".cargo/registry/index": ("", r"[^/]+/(config\.json|\.cache/.+)"),
    ".m2/repository": (r"(?!.*-SNAPSHOT/).+\.jar", r"(?!.*-SNAPSHOT/).+(\.pom|\.sha1|\.xml|/_remote\.repositories)"),
}
# What a tool downloads again by itself if it is missing.
DOWNLOADS = (".npm", ".cache/yarn", ".cache/pip", ".cache/uv", ".cargo/registry", "go/pkg/mod", ".gradle/caches")


def make_home(home: Path, cache: Path | None) -> None:
    """Make a sandbox's home, whole or not at all. Once it exists it is the agent's, and Kandev adds nothing."""
    if home.exists():
        return
    draft = home.with_name(f"{home.name}-{new_id()[:8]}")
    draft.mkdir(parents=True)
    try:
        if cache:
            _lend(cache, draft)
        # Another program of the task may have been first.
        with suppress(OSError):
            draft.rename(home)
    finally:
        remove_folder(draft)


def fill_cache(cache: Path, home: Path) -> None:
    """Move what was downloaded into the cache. Nothing may be running in this home, and no agent ever may have."""
    # Packages first, so that no index names one that is missing.
    for place, is_linked in sorted(_entries(home), key=lambda entry: not entry[1]):
        own, shared = home / place, cache / place
        if not _is_current(shared, own):
            _copy_whole(own, shared, cache / ".drafts")
        if is_linked:
            remove_folder(own) if own.is_dir() else own.unlink()
            _link(own, shared)


def _lend(cache: Path, home: Path) -> None:
    for place, is_linked in _entries(cache):
        (home / place).parent.mkdir(parents=True, exist_ok=True)
        if is_linked:
            _link(home / place, cache / place)
        else:
            shutil.copy2(cache / place, home / place)


def _entries(root: Path) -> Iterator[tuple[str, bool]]:
    """Yield each place that the table names, and whether it is linked. No link is followed, and none is listed."""
    for top, (linked, copied) in CACHES.items():
        left = [""] if (root / top).is_dir() and real(root / top) == real(root) / top else []
        while left:
            with os.scandir(root / top / (folder := left.pop())) as entries:
                for entry in entries:
                    name = f"{folder}{entry.name}"
                    is_file, is_folder = entry.is_file(follow_symlinks=False), entry.is_dir(follow_symlinks=False)
                    if (is_file or is_folder) and re.fullmatch(linked, name):
                        yield f"{top}/{name}", True
                    elif is_folder:
                        left.append(f"{name}/")
                    elif is_file and re.fullmatch(copied, name):
                        yield f"{top}/{name}", False


def _is_current(shared: Path, own: Path) -> bool:
    """Say whether the cache has it. A folder's name fixes its contents, and other tasks may be reading it."""
    return shared.is_dir() or (shared.exists() and shared.stat().st_mtime_ns >= own.stat().st_mtime_ns)


def _copy_whole(own: Path, shared: Path, drafts: Path) -> None:
    """Copy it, since the home may have a second hard link to it."""
    for folder in (drafts, shared.parent):
        folder.mkdir(parents=True, exist_ok=True)
    draft = drafts / new_id()
    try:
        if own.is_dir():
            shutil.copytree(own, draft, symlinks=True)
        else:
            shutil.copy2(own, draft)
        # Another task's set-up may have brought the same folder meanwhile.
        if not shared.is_dir():
            draft.replace(shared)
    finally:
        remove_folder(draft) if draft.is_dir() else draft.unlink(missing_ok=True)


def _link(name: Path, target: Path) -> None:
    # Relative, so that it survives a move of the data folder.
    name.symlink_to(os.path.relpath(target, name.parent))
