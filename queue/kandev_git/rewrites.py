"""Takes back what a test writes into the task's files on every run, such as the time in a committed report.

Nothing says who wrote a file. So no version that appeared during a run counts as tested, and none is thrown away.
"""

import hashlib
import json
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from kandev.core.files import write_whole
from kandev.core.text import new_id
from kandev_git.byproducts import Byproducts
from kandev_git.safe_paths import create_file, open_parent, stat_or_none
from kandev_git.snapshots import LARGE_BYTES, Snapshot

RECORD = "rewrites.json"
ENDING = ".during-test"
# Times, counters and hashes.
NUMBER = re.compile(r"[0-9a-f]*\d[0-9a-f]*")
MODIFIED = ("diff-tree", "-r", "--diff-filter=M", "--no-ext-diff", "--no-textconv")


class Rewrite(NamedTuple):
    # As `_digest` gives it.
    lines: str
    old_blob: str
    new_blob: str


def trees_of(files: Snapshot) -> dict[str, str]:
    return {prefix: part.tree for prefix, part in files.walk()}


def revert_repeated_rewrites(left: Byproducts, before: dict[str, str], files: Snapshot) -> list[str]:
    """Put back each file that this run has changed as the last one did, and list those. The run must still be open."""
    path, reverted, now = left.folder / RECORD, [], {}
    last = {name: Rewrite(*each) for name, each in json.loads(path.read_text()).items()} if path.exists() else {}
    for prefix, part in files.walk():
        for name, rewrite in _rewrites_since(before.get(prefix, part.tree), part):
            now[prefix + name] = rewrite
            if (earlier := last.get(prefix + name)) and earlier.lines == rewrite.lines:
                # The first run's change goes too, unless somebody has worked on the file since.
                blob = earlier.old_blob if earlier.new_blob == rewrite.old_blob else rewrite.old_blob
                if _revert(left, prefix, part, name, blob):
                    now[prefix + name] = Rewrite(rewrite.lines, blob, blob)
                    reverted.append(prefix + name)
    if now != last:
        write_whole(path, json.dumps(now))
    return reverted


def _rewrites_since(tree: str, files: Snapshot) -> Iterator[tuple[str, Rewrite]]:
    if tree == files.tree:
        return
    entries = files.git.items(*MODIFIED, "-z", tree, files.tree)
    patches = f"\n{files.git.run(*MODIFIED, '-U0', tree, files.tree)}".split("\ndiff ")[1:]
    for fields, name, patch in zip(entries[::2], entries[1::2], patches, strict=True):
        yield name, Rewrite(_digest(patch), *fields.split()[2:4])


def _digest(patch: str) -> str:
    """Digest the first changed line, and those that differ in more than numbers. Two timings may be equal by chance."""
    lines = [line for line in NUMBER.sub("0", patch).partition("\n@@")[2].split("\n") if line.startswith(("+", "-"))]
    removed, added = ({line[1:] for line in lines if line[0] == sign} for sign in "-+")
    # Without their signs, since a formatter may go back and forth. A binary file has no lines.
    telling = {line[1:] for line in lines[:1]} | (removed ^ added)
    return hashlib.sha256(ascii(sorted(telling)).encode()).hexdigest()[:32]


def _revert(left: Byproducts, prefix: str, files: Snapshot, name: str, blob: str) -> bool:
    """Write the blob in the file's place. What was there stays beside it as a byproduct, since it may be a person's."""
    found = stat_or_none(left.top, prefix + name)
    if not (found and stat.S_ISREG(found.st_mode) and found.st_size <= LARGE_BYTES):
        return False
    endings = (ENDING if number == 1 else f"{ENDING}-{number}" for number in count(1))
    ending = next(each for each in endings if not stat_or_none(left.top, prefix + name + each))
    old = files.git.attempt("cat-file", "--filters", f"--path={name}", blob)
    if old.returncode:
        return False
    draft = f".kandev-{new_id()}"
    with suppress(OSError), open_parent(left.top, prefix + name) as (folder, leaf):
        try:
            with create_file(folder, draft) as file:
                os.fchmod(file.fileno(), stat.S_IMODE(found.st_mode))
                file.write(old.stdout)
            os.rename(leaf, leaf + ending, src_dir_fd=folder, dst_dir_fd=folder)
            # Unlike a rename, this fails if an editor has just saved the file again.
            os.link(draft, leaf, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
        finally:
            os.unlink(draft, dir_fd=folder)
        return True
    return False
