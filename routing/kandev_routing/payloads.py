"""What senders attach to a request."""

import contextlib
import json
import re
from typing import Any

from django.utils.translation import gettext as _

from kandev.core.errors import TooLarge
from kandev.core.text import storable_json

MAX_BYTES = 64 * 2**10
MAX_DEPTH = 16
ABOUT_ROUTING = re.compile(r"(manual_?)?routing.*|outcome.*|routed|recorded(_?at)?|attempt_?(token|id)", re.IGNORECASE)


def storable_payload(payload: dict[str, Any]) -> dict[str, Any]:
    with contextlib.suppress(RecursionError):
        if len(json.dumps(payload, ensure_ascii=False).encode(errors="surrogatepass")) <= MAX_BYTES:
            return dict(storable_json(payload, MAX_DEPTH))
    limits = {"size": MAX_BYTES // 2**10, "depth": MAX_DEPTH}
    raise TooLarge(_("A request may be at most %(size)d KiB and %(depth)d levels deep.") % limits)


def without_routing(value: Any) -> Any:
    """Copy a payload without keys that look like a routing's outcome, which only Kandev's own columns may state."""
    if isinstance(value, dict):
        return {key: without_routing(inner) for key, inner in value.items() if not ABOUT_ROUTING.fullmatch(key)}
    return [without_routing(inner) for inner in value] if isinstance(value, list) else value
