"""A diff as a reviewer reads it. Each line has its number, since a model miscounts from a hunk's heading."""

from kandev.core.errors import Invalid
from kandev_git.diffs import MAX_LINES, FileChange
from kandev_git.patches import read_patch
from kandev_worktrees.changes import Changes

SIGNS = {"added": "+", "removed": "-", "same": " "}
CONTEXT = 5
HIDDEN = {"binary": "It is binary.", "too_large": "Its diff is too large to show."}


def heading(file: FileChange) -> str:
    origin = f" from {file.old_name}" if file.old_name != file.name else ""
    return f"{file.name} ({file.status}{origin})"


def numbered(changes: Changes, file: FileChange) -> str:
    if file.hidden:
        return HIDDEN[file.hidden]
    hunks = read_patch(changes.patch(file, CONTEXT))
    blocks = ("\n".join(f"{line.number} {SIGNS[line.kind]}{line.text}" for line in hunk.lines) for hunk in hunks)
    return "\n…\n".join(blocks) or "No line has changed."


def find_file(changes: Changes, path: str) -> FileChange:
    file = next((file for file in changes.every_file if file.name == path), None)
    if file is None:
        names = ", ".join(file.name for file in changes.every_file[:50])
        raise Invalid(f"The task has not changed that file, so speak of it in your summary. It has changed: {names}")
    return file


def code_at(changes: Changes, path: str, number: int, *, removed: bool) -> str:
    """Return this line of a changed file, and refuse if it has none. A file that is not shown has any line."""
    file = find_file(changes, path)
    lines = [line for hunk in read_patch(changes.patch(file, MAX_LINES)) for line in hunk.lines]
    for line in lines:
        if (line.number, line.kind == "removed") == (number, removed):
            return line.text
    if lines:
        raise Invalid(f"{path} has no {'removed ' * removed}line {number}. Take the number from its diff.")
    return ""
