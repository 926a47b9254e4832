"""What senders attach to a request."""

import json
import math
import re
from typing import Any

from django.utils.translation import gettext as _

from kandev.core.errors import TooLarge
from kandev.core.text import storable

MAX_BYTES = 64 * 2**10
MAX_DEPTH = 16
ABOUT_ROUTING = re.compile(r"(manual_?)?routing.*|outcome.*|routed|recorded(_?at)?|attempt_?(token|id)", re.IGNORECASE)


def storable_payload(payload: dict[str, Any]) -> dict[str, Any]:
    """A copy that both databases take."""
    copy: dict[str, Any] = _storable(payload, MAX_DEPTH)
    if len(json.dumps(copy, ensure_ascii=False).encode()) > MAX_BYTES:
        raise _too_large()
    return copy


def without_routing(value: Any) -> Any:
    """A copy less whatever claims to be a routing's outcome. Only Kandev's own columns may say that."""
    if isinstance(value, dict):
        return {key: without_routing(inner) for key, inner in value.items() if not ABOUT_ROUTING.fullmatch(key)}
    return [without_routing(inner) for inner in value] if isinstance(value, list) else value


def _storable(value: Any, depth: int) -> Any:
    match value:
        case dict() | list() if depth == 0 or len(value) > MAX_BYTES:
            raise _too_large()
        case dict():
            return {storable(key): _storable(inner, depth - 1) for key, inner in value.items()}
        case list():
            return [_storable(inner, depth - 1) for inner in value]
        case str():
            return storable(value)
        case float() if not math.isfinite(value):
            return None
    return value


def _too_large() -> TooLarge:
    limits = {"size": MAX_BYTES // 2**10, "depth": MAX_DEPTH}
    return TooLarge(_("A request may be at most %(size)d KiB and %(depth)d levels deep.") % limits)
