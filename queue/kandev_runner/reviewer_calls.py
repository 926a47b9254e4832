"""A reviewer's calls of its own tools. Only workers import this, since the tools load pydantic."""

import re

from kandev_tools.catalog import REVIEWERS_TOOLS

# The server's name and the tool's, as each agent joins them. Qwen adds the arguments, and Gemini a number.
_TOOL = "|".join(name.replace("_", "[_ ]") for name in REVIEWERS_TOOLS)
REVIEWERS_CALL = re.compile(rf"(?:mcp__?)?kandev(?:__?|[-/]|: )(?:{_TOOL})(?: \{{.*|__mcp_kandev_\w+)?", re.DOTALL)


def is_reviewers_tool(kind: str, *names: str) -> bool:
    """Recognise a request for one of a reviewer's tools. A command or a file may have any name, so `kind` counts."""
    return kind in ("", "other") and any(map(REVIEWERS_CALL.fullmatch, names))
