"""Copies objects out of a place that an agent can write. Each is checked against the hash that names it."""

import hashlib
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path

from kandev.core.text import new_id
from kandev_git.commands import Git
from kandev_git.safe_paths import open_file

CHUNK_BYTES = 2**14


def copy_commits(source: Git, target: Git, commits: Iterable[str], shared: Iterable[str], drafts: Path) -> None:
    """Give the target all that these commits need. Both have the `shared` ones, and `drafts` has room for a pack."""
    wanted = "".join([*(f"{commit}\n" for commit in commits), *(f"^{commit}\n" for commit in shared)])
    whole = ("rev-list", "--quiet", "--objects", "--stdin")
    if not target.attempt(*whole, stdin=wanted).returncode:
        return
    with tempfile.TemporaryFile(dir=drafts) as pack:
        source.run("pack-objects", "--quiet", "--revs", "--local", "--stdout", stdin=wanted, into=pack)
        pack.seek(0)
        # --strict refuses what is malformed, and such names as .git and .. in a tree.
        target.run("index-pack", "--strict", "--stdin", stdin=pack)
    target.run(*whole, stdin=wanted)


def copy_loose_objects(source: Path, objects: Path) -> None:
    """Copy them from the `objects` in a folder where nothing is writing."""
    for path in source.glob("objects/[0-9a-f][0-9a-f]/*"):
        key = path.parent.name + path.name
        _copy_if(lambda file: _loose_id(file, len(key)) == key, source, path, objects / key[:2] / key[2:])  # noqa: B023


def copy_large_files(source: Path, target: Path) -> None:
    """Copy Git LFS objects from one git folder to another."""
    for path in source.glob("lfs/objects/??/??/" + "[0-9a-f]" * 64):
        key = path.name
        copy = target / "lfs/objects" / key[:2] / key[2:4] / key
        _copy_if(lambda file: hashlib.file_digest(file, "sha256").hexdigest() == key, source, path, copy)  # noqa: B023


def _copy_if(is_sound: Callable[[BufferedIOBase], bool], top: Path, path: Path, copy: Path) -> None:
    """Check the copy and not the original, which may change meanwhile."""
    if copy.exists():
        return
    try:
        file = open_file(top, str(path.relative_to(top)))
    except OSError:
        return
    with file:
        copy.parent.mkdir(parents=True, exist_ok=True)
        draft = copy.with_name(f"tmp_obj_{new_id()}")
        try:
            with draft.open("xb") as unchecked:
                shutil.copyfileobj(file, unchecked)
            with draft.open("rb") as written:
                if is_sound(written):
                    draft.replace(copy)
        finally:
            draft.unlink(missing_ok=True)


def _loose_id(file: BufferedIOBase, length: int) -> str:
    digest, stream = hashlib.new("sha1" if length == 40 else "sha256"), zlib.decompressobj()
    with suppress(zlib.error):
        while not stream.eof and (chunk := file.read(CHUNK_BYTES)):
            digest.update(stream.decompress(chunk))
    return digest.hexdigest() if stream.eof else ""
