"""What is kept of an agent's content blocks and tool calls, within the limit on each field."""

import json
from itertools import takewhile
from typing import Any

from acp import schema

MAX_FIELD_CHARACTERS = 50_000
MAX_DIFFS = 20
CONTEXT_LINES = 3

Call = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate


def details(call: Call, known: dict[str, Any]) -> dict[str, Any]:
    """Merge this update into what is known of a tool call."""
    content = call.content or []
    output = "\n".join(text_of(item.content) for item in content if isinstance(item, schema.ContentToolCallContent))
    edits = [item for item in content if isinstance(item, schema.FileEditToolCallContent)]
    diffs = [_diff(edit.path, edit.old_text or "", edit.new_text) for edit in edits[:MAX_DIFFS]]
    # Most agents say the same in both forms, and the raw one is the harder to read.
    if not (content or known.keys() & {"output", "diffs"}):
        output = call.raw_output if isinstance(call.raw_output, str) else _as_json(call.raw_output)
    parts = {
        "call_id": clip(call.tool_call_id, 200),
        "kind": call.kind,
        "input": clip(_as_json(call.raw_input)),
        "output": clip(output),
        "diffs": diffs,
        "locations": [{"path": clip(at.path, 1000), "line": at.line} for at in (call.locations or [])[:MAX_DIFFS]],
    }
    return known | {name: value for name, value in parts.items() if value}


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2) if value else ""


def _diff(path: str, old: str, new: str) -> dict[str, str]:
    if max(len(old), len(new)) > MAX_FIELD_CHARACTERS:
        # Cut at its start, a whole file would hide the very change that a person is asked to allow.
        sides = [text.splitlines(keepends=True) for text in (old, new)]
        for _end in ("first lines", "last lines"):
            same = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(*sides, strict=False)))
            sides = [lines[max(0, same - CONTEXT_LINES) :][::-1] for lines in sides]
        old, new = map("".join, sides)
    return {"path": clip(path, 1000), "old_text": clip(old), "new_text": clip(new)}


def text_of(block: Any) -> str:
    words = getattr(block, "resource", block)
    if isinstance(words, schema.TextContentBlock | schema.TextResourceContents):
        return words.text
    return f"[{getattr(block, 'name', block.type)}]"


def clip(text: str, limit: int = MAX_FIELD_CHARACTERS) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… [{len(text) - limit:,} more characters]"
