"""Inputs for keys and passwords that survive an error elsewhere in the form, without appearing in the page."""

from typing import Any

from django import forms
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

from kandev.core.encrypted import seal, unseal

# So that a value from the database cannot be passed off as one that was typed.
TYPED = "typed:"


class KeepsSecret(forms.Widget):
    """What was posted goes back encrypted, in a hidden input that counts unless something new is typed."""

    posted = ""

    def format_value(self, value: Any) -> None:
        return None

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        self.posted = data.get(name) or _unsealed(data.get(f"{name}-sealed", ""))
        return self.posted

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        attrs = attrs or {}
        # A secret that is itself at fault has to be typed again.
        if not self.posted or attrs.get("aria-invalid"):
            return super().render(name, None, attrs, renderer)
        attrs |= {"required": False, "placeholder": _("Kept as you typed it. Type here only to replace it.")}
        return format_html(
            '{}<input type="hidden" name="{}-sealed" value="{}">',
            super().render(name, None, attrs, renderer),
            name,
            seal(TYPED + self.posted),
        )


class SecretInput(KeepsSecret, forms.PasswordInput):
    pass


class SecretTextarea(KeepsSecret, forms.Textarea):
    pass


def _unsealed(sealed: str) -> str:
    plain = unseal(sealed)
    return plain.removeprefix(TYPED) if isinstance(plain, str) and plain.startswith(TYPED) else ""
