"""File names as text. A name on disk is any bytes, while pages, JSON and the database take only Unicode."""

import os
import re
from collections.abc import Sequence

# A backslash that would be read as the start of an escape.
LOOKS_ESCAPED = re.compile(rb"\\(?=x(?:[89a-f][0-9a-f]|5c|0d))")


def display_name(name: str) -> str:
    r"""Write each byte that is not UTF-8 as in `\xe8`. No two names give the same text."""
    escaped = LOOKS_ESCAPED.sub(rb"\\x5c", os.fsencode(name))
    # A browser reads a carriage return as a line feed.
    return escaped.replace(b"\r", rb"\x0d").decode(errors="backslashreplace")


def first_few(names: Sequence[str], most: int = 10) -> str:
    """Join the first names for a sentence, with an ellipsis if there are more."""
    return ", ".join(names[:most]) + (", …" if len(names) > most else "")
