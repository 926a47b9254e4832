"""A workspace's downloaded packages, which its sandboxes can only read.

Bubblewrap 0.8 has no overlay, and a hard link would let one task rewrite another's file. So each home gets caches of
its own, made of symbolic links to what a tool never changes, and copies of the indexes that it does.

Nothing can be taken from under those links. So a cache that has outgrown its project is followed by a new, empty
generation, and is deleted once no home uses it.
"""

import os
import re
import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from kandev.core.files import write_whole
from kandev.core.scratch import remove_folder
from kandev.core.text import new_id
from kandev_execution.shares import real

PNPM_STORE = ".local/share/pnpm/store"
# By folder in the home: the paths in it that are linked, and the files that are copied. A folder ends in a slash.
CACHES = {
    ".npm/_cacache": (r"content-v2/\w+/\w+/\w+/\w+", r"index-v5/.+"),
    ".cache/yarn": (r"v\d+/npm-[^/]+/", ""),
    ".yarn/berry/cache": (r"[^/]+\.zip", ""),
    # Pip replaces a file, and never writes into one.
    ".cache/pip": (r"http[^/]*(/\w){5}/[^/]+|wheels/.+\.whl", r"wheels/.+\.json"),
    # It refuses a link to a folder.
    ".cache/uv": (r"archive-v\d+/.+", r"(wheels|simple)-v\d+/.+(?<!\.lock)"),
    ".cache/pypoetry/artifacts": (r".+\.(whl|tar\.gz)", ""),
    PNPM_STORE: (r"v\d+/files/\w+/[\w-]+", r"v\d+/index\.db(-wal)?"),
    ".cargo/registry/cache": (r"[^/]+/[^/]+\.crate", ""),
    ".cargo/registry/index": ("", r"[^/]+/(config\.json|\.cache/.+)"),
    ".m2/repository": (r"(?!.*-SNAPSHOT/).+\.jar", r"(?!.*-SNAPSHOT/).+(\.pom|\.sha1|\.xml|/_remote\.repositories)"),
    ".gradle/caches/modules-2": (r"files-[\d.]+/.+", r"metadata-[\d.]+/.+"),
    ".gradle/wrapper/dists": (r"[^/]+/\w+/[^/]+/", r"[^/]+/\w+/[^/]+\.ok"),
    "go/pkg/mod/cache/download": (r".+\.zip", r".+(\.(ziphash|mod|info)|/list)|sumdb/.+"),
}
# It takes 12 KiB for each package. Once a project is installed, npm finds each by the hash in its lock file.
NPM_INDEX = ".npm/_cacache/index-v5"
# What a tool downloads again by itself if it is missing.
DOWNLOADS = (".npm", ".cache/yarn", ".cache/pip", ".cache/uv", ".cargo/registry", "go/pkg/mod", ".gradle/caches")
# A generation is full once it has this many bytes, and twice those of its first set-up.
FULL_BYTES = 2**30
FIRST_SIZE = ".first-size"


def make_home(home: Path, cache: Path | None) -> None:
    """Make a sandbox's home, whole or not at all. Once it exists it is the agent's, and Kandev adds nothing."""
    if home.exists():
        return
    draft = home.with_name(f"{home.name}-{new_id()[:8]}")
    draft.mkdir(parents=True)
    try:
        if cache:
            _lend(_claim_generation(home, cache), draft)
        # Another program of the task may have been first.
        with suppress(OSError):
            draft.rename(home)
    finally:
        remove_folder(draft)


def fill_cache(cache: Path, home: Path) -> None:
    """Move what was downloaded into the cache. Nothing may be running in this home, and no agent ever may have."""
    generation, downloaded = _claim_generation(home, cache), list(_entries(home, linked=True))
    # Packages first, so that no index names one that is missing.
    for place in downloaded:
        _store(own := home / place, generation, place)
        _remove(own)
        _link(own, generation / place)
    for place in _entries(home, linked=False):
        _store(home / place, generation, place)
    if _is_own_folder(home, NPM_INDEX):
        # Deleted meanwhile, since the first prompt waits.
        unwanted = (home / NPM_INDEX).rename(home.with_name(f"{home.name}-{new_id()[:8]}"))
        threading.Thread(target=remove_folder, args=[unwanted], daemon=True).start()
    if downloaded:
        _retire_if_full(generation)


def claim_of(home: Path) -> Path:
    """Name the link to the generation that this home uses. It lies beside the home, where no agent can write."""
    return home.with_name(f"{home.name}.packages")


def delete_old_generations(cache: Path, homes: Iterable[Path]) -> None:
    """Delete those that have been followed by another, and that none of these homes uses."""
    if old := _generations(cache)[:-1]:
        used = {real(claim_of(home)) for home in homes}
        for generation in old:
            if real(generation) not in used:
                remove_folder(generation)


def cache_variables(home: Path, given: Mapping[str, str]) -> dict[str, str]:
    """Return the variables by which tools use the caches in this home."""
    # Uv would otherwise make hard links to the symbolic ones. Java takes its home from the account, not from HOME.
    variables = {"UV_LINK_MODE": "copy", "GRADLE_USER_HOME": given.get("GRADLE_USER_HOME", str(home / ".gradle"))}
    # Pnpm would put its store in the task's folder, since that is another mount than the home.
    variables["pnpm_config_store_dir"] = given.get("pnpm_config_store_dir", str(home / PNPM_STORE))
    if len(str(home).split()) == 1:
        variables["MAVEN_OPTS"] = f"-Duser.home={home} {given.get('MAVEN_OPTS', '')}".strip()
    return variables


def _generations(cache: Path) -> list[Path]:
    return sorted((path for path in cache.glob("*") if path.name.isdigit()), key=lambda path: int(path.name))


def _claim_generation(home: Path, cache: Path) -> Path:
    """Return the one that this home has claimed, or claim the newest."""
    claim = claim_of(home)
    if not claim.exists():
        (newest := [cache / "1", *_generations(cache)][-1]).mkdir(parents=True, exist_ok=True)
        claim.unlink(missing_ok=True)
        # Another program of the task may be starting too.
        with suppress(FileExistsError):
            _link(claim, newest)
    return cache / claim.readlink().name


def _retire_if_full(generation: Path) -> None:
    size = sum(
        Path(folder, name).lstat().st_size
        for top in CACHES
        for folder, _folders, names in os.walk(generation / top)
        for name in names
    )
    if not (first := generation / FIRST_SIZE).exists():
        write_whole(first, str(size))
    elif size > max(FULL_BYTES, 2 * int(first.read_text())):
        generation.with_name(str(int(generation.name) + 1)).mkdir(exist_ok=True)


def _lend(cache: Path, home: Path) -> None:
    # Paths are strings here, since a task's first prompt waits for thousands of them.
    made, way = {""}, os.path.relpath(cache, home)

    def make_folder(folder: str) -> None:
        if folder not in made:
            make_folder(folder.rpartition("/")[0])
            os.mkdir(f"{home}/{folder}")  # noqa: PTH102
            made.add(folder)

    # Indexes first: a set-up may be filling the cache, and no index may name a package that is there in part.
    for place in _entries(cache, linked=False):
        make_folder(place.rpartition("/")[0])
        shutil.copy2(f"{cache}/{place}", f"{home}/{place}")
    for place in (each.removesuffix("/") for each in _entries(cache, linked=True)):
        make_folder(place.rpartition("/")[0])
        os.symlink(f"{'../' * place.count('/')}{way}/{place}", f"{home}/{place}")  # noqa: PTH211


def _entries(root: Path, *, linked: bool) -> Iterator[str]:
    """Yield the places that are linked, or those that are copied. No link is followed, and none is listed."""
    for top, (links, copies) in CACHES.items():
        pattern = links if linked else copies
        left = [""] if pattern and _is_own_folder(root, top) else []
        while left:
            with os.scandir(f"{root}/{top}/{(folder := left.pop())}") as entries:
                for entry in entries:
                    is_folder = entry.is_dir(follow_symlinks=False)
                    name = folder + entry.name + "/" * is_folder
                    is_wanted = is_folder if pattern.endswith("/") else entry.is_file(follow_symlinks=False)
                    if is_wanted and re.fullmatch(pattern, name):
                        yield f"{top}/{name}"
                    elif is_folder:
                        left.append(name)


def _is_own_folder(root: Path, place: str) -> bool:
    return (root / place).is_dir() and real(root / place) == real(root) / place


def _store(own: Path, cache: Path, place: str) -> None:
    """Copy it whole, unless the cache has it. A move would not do, since the home may have a hard link to it."""
    shared = cache / place
    with suppress(FileNotFoundError):
        # A folder's name fixes its contents.
        if shared.stat().st_mtime_ns >= own.stat().st_mtime_ns or place.endswith("/"):
            return
    draft = cache / ".drafts" / new_id()
    for folder in (draft.parent, shared.parent):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        if own.is_dir():
            shutil.copytree(own, draft, symlinks=True)
        else:
            shutil.copy2(own, draft)
        # Another task's set-up may have brought the same folder meanwhile.
        if not shared.is_dir():
            draft.replace(shared)
    finally:
        _remove(draft)


def _remove(path: Path) -> None:
    if path.is_dir():
        remove_folder(path)
    else:
        path.unlink(missing_ok=True)


def _link(name: Path, target: Path) -> None:
    # Relative, so that it survives a move of the data folder.
    name.symlink_to(os.path.relpath(target, name.parent))
