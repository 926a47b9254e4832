from typing import Any

from kandev.core.forms import Lines

CODE: dict[str, Any] = {"class": "mono", "spellcheck": "false", "autocapitalize": "none", "autocomplete": "off"}


class ListOfLines(Lines):
    """A stored list, shown with an item on each line."""

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def has_changed(self, initial: Any, data: Any) -> bool:
        return super().has_changed(self.prepare_value(initial), data)
