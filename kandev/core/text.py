import math
import re
import uuid
from typing import Any

# PostgreSQL refuses NUL, and no encoder accepts half of a surrogate pair.
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# The longest description, step prompt or commit message, in characters.
MAX_LONG_TEXT = 20_000


def storable(text: str) -> str:
    """Replace characters that cannot be stored, in a program's text. Forms and serializers refuse them instead."""
    return UNSTORABLE.sub("\ufffd", text)


def storable_json(value: Any, depth: float = math.inf) -> Any:
    """Copy a JSON value into one that both databases accept. Nesting deeper than `depth` raises RecursionError."""
    match value:
        case dict() | list() if depth == 0:
            raise RecursionError
        case dict():
            return {storable(key): storable_json(inner, depth - 1) for key, inner in value.items()}
        case list():
            return [storable_json(inner, depth - 1) for inner in value]
        case str():
            return storable(value)
        case float() if not math.isfinite(value):
            return None
    return value


def new_id() -> str:
    return str(uuid.uuid4())


def fenced(text: str) -> str:
    """Wrap text in a Markdown code block that nothing inside it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
