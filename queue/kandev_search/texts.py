"""Which words of a message can be found."""

import re

from kandev.core.terminal import plain
from kandev_sessions.models import Message

# A tool's output and its edits are most of a conversation, and mostly files that the repository has anyway.
TOOL_CHARACTERS = 10_000
JSON_ESCAPE = re.compile(r"\\[nrt]")


def text_of(message: Message) -> str:
    data = message.data
    match message.kind:
        case Message.Kind.PLAN:
            return "\n".join(entry["content"] for entry in data.get("entries", []))
        case Message.Kind.TOOL | Message.Kind.PERMISSION:
            diffs = data.get("diffs", [])
            paths = dict.fromkeys(each["path"] for each in [*data.get("locations", []), *diffs])
            details = [
                JSON_ESCAPE.sub(" ", data.get("input", "")),
                plain(data.get("output", "")),
                "\n".join(each["new_text"] for each in diffs),
            ]
            return "\n".join([message.text, *paths, *(each[:TOOL_CHARACTERS] for each in details)])
        # The conversation does not show the notice that a call was approved.
        case Message.Kind.NOTICE if "call_id" in data:
            return ""
    return plain(message.text)
