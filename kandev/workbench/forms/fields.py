from typing import Any

CODE: dict[str, Any] = {"class": "mono", "spellcheck": "false", "autocapitalize": "none", "autocomplete": "off"}
