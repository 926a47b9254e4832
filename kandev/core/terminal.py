"""Output that was written for a terminal."""

import re

# A control sequence such as a colour, a title or link, or a shorter escape. The end may be yet to come.
CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]?|\][^\x07\x1b\n]*\x07?|[ -/]*[0-~]?)")


def plain(output: str) -> str:
    """Strip terminal codes, and keep only the last state of an overwritten line, such as a progress bar."""
    lines = CODE.sub("", output).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
