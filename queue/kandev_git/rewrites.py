"""Tells a command's own rewriting of files from a person's edit: the command does the same on each run."""

import hashlib
import re

from kandev_git.snapshots import Snapshot

# Times, counters and hashes.
NUMBER = re.compile(r"[0-9a-f]*\d[0-9a-f]*")
PATCH = ("diff-tree", "-r", "-U0", "--no-ext-diff", "--no-textconv")


def trees_of(files: Snapshot) -> dict[str, str]:
    return {prefix: part.tree for prefix, part in files.walk()}


def rewrite_since(before: dict[str, str], files: Snapshot) -> str:
    """Return a digest of the lines that differ from those trees', without their numbers. Blank if none does."""
    lines: set[tuple[str, str]] = set()
    for prefix, part in files.walk():
        if before.get(prefix, part.tree) != part.tree:
            heading = ""
            for line in part.git.run(*PATCH, before[prefix], part.tree).split("\n"):
                if line.startswith("diff "):
                    heading = prefix + line
                elif not line.startswith(("@@", "index ")):
                    # Without its sign, since a formatter may go back and forth.
                    lines.add((heading, NUMBER.sub("0", line[1:])))
    unread = [(name, each.st_mtime_ns) for _prefix, part in files.walk() for name, each in part.left_out.items()]
    return hashlib.sha256(ascii((sorted(lines), sorted(unread))).encode()).hexdigest()[:32] if lines else ""
