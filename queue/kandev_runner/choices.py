"""What an agent offers. Models and modes come as config options, or in older lists of their own."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from acp import schema

from kandev_runner.content import clip

PLAN = "plan"
EFFORT = "thought_level"
MOST_COMMANDS = 500


@dataclass
class Choice:
    # None if the choice comes from one of the older lists.
    config_id: str | None = None
    current: str = ""
    names: dict[str, str] = field(default_factory=dict)
    category: str = "mode"

    def find(self, name: str) -> str | None:
        """Return the id for this name. The protocol's well-known modes may be URLs that end in it."""
        return name if name in self.names else next((key for key in self.names if short_name(key) == name), None)

    def listed(self) -> list[dict[str, str]]:
        return [{"id": key, "name": name} for key, name in self.names.items()]


def short_name(key: str) -> str:
    return key.rpartition("#")[2]


def read_choice(category: str, options: Sequence[Any] | None) -> Choice | None:
    for option in options or []:
        if isinstance(option, schema.SessionConfigOptionSelect) and category in (option.category, option.id):
            items = [item for group in option.options for item in getattr(group, "options", [group])]
            return Choice(option.id, option.current_value, {item.value: item.name for item in items}, category)
    return None


def read_modes(modes: schema.SessionModeState | None) -> Choice | None:
    if modes is None:
        return None
    return Choice(None, modes.current_mode_id, {mode.id: mode.name for mode in modes.available_modes})


def read_commands(commands: Sequence[schema.AvailableCommand]) -> list[dict[str, str]]:
    return [
        {
            "name": command.name.removeprefix("/"),
            "description": clip(command.description, 300),
            "hint": clip(command.input.root.hint, 100) if command.input else "",
        }
        for command in commands[:MOST_COMMANDS]
        if len(command.name) <= 100
    ]


def read_models(result: Any) -> Choice | None:
    """Read the older list of models from a raw response, since the ACP library drops it."""
    match result:
        case {"models": {"currentModelId": str(current), "availableModels": list(models)}}:
            named = [model for model in models if isinstance(model, dict) and "modelId" in model]
            names = {str(model["modelId"]): str(model.get("name") or model["modelId"]) for model in named}
            # The current model may be missing from the list, and must stay selectable.
            return Choice(None, current, {current: current} | names, "model")
    return None
