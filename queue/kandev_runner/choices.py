"""An agent's models and modes. It offers them as config options or, for modes, in an older list of their own."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from acp import schema

PLAN = "plan"


@dataclass
class Choice:
    # None for modes from the older list.
    config_id: str | None = None
    current: str = ""
    names: dict[str, str] = field(default_factory=dict)


def read_choice(category: str, options: Sequence[Any] | None) -> Choice | None:
    for option in options or []:
        if isinstance(option, schema.SessionConfigOptionSelect) and category in (option.category, option.id):
            items = [item for group in option.options for item in getattr(group, "options", [group])]
            return Choice(option.id, option.current_value, {item.value: item.name for item in items})
    return None


def read_modes(modes: schema.SessionModeState | None) -> Choice | None:
    if modes is None:
        return None
    return Choice(None, modes.current_mode_id, {mode.id: mode.name for mode in modes.available_modes})
