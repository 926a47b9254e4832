"""The secrets that Kandev holds or hands to its agents, so that none of them reaches a forge."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings

from kandev.core.encrypted import stored_secrets
from kandev_execution.known_agents import KNOWN_AGENTS

SECRET_NAME = re.compile(r"key$|token$|secret|passw|^access$|^refresh$", re.IGNORECASE)
URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
# Shorter values are switches such as "1" or "true".
SHORTEST = 8
MASK = "•••"


def without_secrets(text: str) -> str:
    """Mask each secret. Any value of an agent's environment counts as one, whatever its name."""
    stored = (value for each in stored_secrets() if isinstance(each, dict) for value in each.values())
    values = {value for value in stored if isinstance(value, str) and len(value) >= SHORTEST}
    # The longest first, since it may hold another.
    for secret in sorted(values | credentials(), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


def credentials() -> set[str]:
    """Return the values that are surely secret: a setting such as `production` is not among them."""
    sources = [settings.SECRET_KEY, settings.AUDIO_KEY, dict(os.environ), *stored_secrets(), *_logins()]
    return {value for source in sources for value in _secrets_in(source, is_secret=True) if len(value) >= SHORTEST}


def _secrets_in(value: Any, *, is_secret: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _secrets_in(inner, is_secret=bool(SECRET_NAME.search(name)))
    elif isinstance(value, str):
        yield from [value] if is_secret else []
        yield from URL_PASSWORD.findall(value)
        # Some agents take their whole configuration in one variable.
        with suppress(ValueError, RecursionError):
            yield from _secrets_in(json.loads(value), is_secret=False) if value.startswith("{") else ()


def _logins() -> Iterator[Any]:
    for place in (place for agent in KNOWN_AGENTS.values() for place in agent.logins):
        with suppress(OSError, ValueError):
            yield json.loads((Path.home() / place).read_bytes())
