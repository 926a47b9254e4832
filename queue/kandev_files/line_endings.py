"""A browser's text area makes every line ending LF. This puts the file's own back."""

import re
from collections import Counter, defaultdict, deque
from itertools import takewhile

ENDING = re.compile(r"(\r\n|\r|\n)")


def with_endings_of(old: str, new: str) -> str:
    """Give each line that was there its old ending, and any other the commonest."""
    old_parts, (*lines, last) = ENDING.split(old), ENDING.split(new)[::2]
    old_lines, old_endings = old_parts[:-1:2], old_parts[1::2]
    usual = Counter(old_endings).most_common(1)[0][0] if old_endings else "\n"

    # By place before and after the edit, since blank lines are all alike. Within it, by text.
    head = _alike(old_lines, lines)
    tail = _alike(old_lines[head:][::-1], lines[head:][::-1])
    known: defaultdict[str, deque[str]] = defaultdict(deque)
    for number in range(head, len(old_lines) - tail):
        known[old_lines[number]].append(old_endings[number])
    middle = [known[line].popleft() if known[line] else usual for line in lines[head : len(lines) - tail]]
    endings = old_endings[:head] + middle + old_endings[len(old_endings) - tail :]

    for number in range(1, len(lines)):
        # These two would read as one.
        if (endings[number - 1], lines[number], endings[number]) == ("\r", "", "\n"):
            endings[number] = "\r"
    return "".join(line + ending for line, ending in zip(lines, endings, strict=True)) + last


def _alike(one: list[str], other: list[str]) -> int:
    """Count the lines that they start with in common."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))))
