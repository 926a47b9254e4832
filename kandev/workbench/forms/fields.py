from typing import Any

from kandev.core.forms import Lines

__all__ = ["CODE", "Lines"]

CODE: dict[str, Any] = {"class": "mono", "spellcheck": "false", "autocapitalize": "none", "autocomplete": "off"}
