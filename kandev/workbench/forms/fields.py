from typing import Any

from django import forms

CODE: dict[str, Any] = {"class": "mono", "spellcheck": "false", "autocapitalize": "none", "autocomplete": "off"}


class Lines(forms.CharField):
    """A browser posts each line break as CRLF, which a shell would take as part of the line."""

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")
