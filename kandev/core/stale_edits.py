"""Forms and API calls that edit what somebody else may be editing too."""

import hashlib
import json
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.html import format_html
from django.utils.http import urlencode
from django.utils.text import Truncator
from django.utils.translation import gettext as _

from kandev.core.errors import Conflict

LONGEST_QUOTE = 2000


class ChangedMeanwhile(Conflict):
    code = "CHANGED_MEANWHILE"


def check_unchanged(stored: str, previous: str | None, wanted: str) -> None:
    """Refuse to overwrite a text that somebody else has changed. `previous` is what the sender saw, if they say."""
    if previous is not None and stored not in (previous, wanted):
        raise ChangedMeanwhile(_changed_to(stored))


def version_of(shown: object) -> str:
    """Digest what a page shows, for a button that replaces or deletes it to send back."""
    return _digest(json.dumps(shown, default=str))


def check_version(stored: str, seen: str | None) -> None:
    """Refuse to replace or delete what has changed. `seen` is the version that the sender saw, if they say."""
    if seen not in (None, stored):
        raise ChangedMeanwhile(_("Somebody changed this meanwhile, so nothing was done. Look at it again first."))


def _changed_to(value: str) -> str:
    text = _("This was changed to “%(value)s” while the form was open. Save again to replace that with yours.")
    return text % {"value": value}


class EditForm(forms.BaseForm):
    """
    Changes only what the person changed. List it before `Form` or `ModelForm`, and give the saved values as `initial`.

    The page carries a digest of each value that it showed. Before validation, a field that was left alone takes the
    value saved now, and a list takes the person's additions and removals. A field that both sides changed is an error.
    """

    @property
    def shown(self) -> str:
        """Render the hidden input that `{{ form }}` includes."""
        return format_html('<input type="hidden" name="shown" value="{}">', self._digests())

    def require_unchanged(self, posted: QueryDict) -> None:
        """Refuse a Delete button, whose own form includes `shown`, if any saved value has changed since."""
        check_version(self._digests(), posted.get("shown"))

    def _digests(self) -> str:
        whole = [field for field in self if not isinstance(field.field.widget, forms.MultiWidget)]
        return urlencode({field.name: [_digest(each) for each in _saved(field)] or [""] for field in whole}, doseq=True)

    @property
    def changes(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in self.changed_data}

    def full_clean(self) -> None:
        contested = self._catch_up(self.data) if isinstance(self.data, QueryDict) else []
        super().full_clean()
        for field in contested:
            self.add_error(field.name, _changed_to(_quoted(field)))

    def _catch_up(self, posted: QueryDict) -> list[forms.BoundField]:
        shown = QueryDict(posted.get("shown", ""))
        self.data = data = posted.copy()
        contested = []
        for field in self:
            if field.name not in shown or field.field.disabled:
                continue
            before = set(shown.getlist(field.name)) - {""}
            mine = {_digest(each): each for each in posted.getlist(field.html_name) if each.strip()}
            saved = {_digest(each): each for each in _saved(field)}
            if getattr(_widget(field), "allow_multiple_selected", False):
                added, removed = mine.keys() - before, before - mine.keys()
                merged = saved | {key: value for key, value in mine.items() if key in added}
                data.setlist(field.html_name, [value for key, value in merged.items() if key not in removed])
            elif mine.keys() == before != saved.keys():
                data[field.html_name] = "".join(saved.values())
            elif before != saved.keys() != mine.keys():
                contested.append(field)
        return contested


def _widget(field: forms.BoundField) -> Any:
    # The admin wraps a related field's widget.
    return getattr(field.field.widget, "widget", field.field.widget)


def _saved(field: forms.BoundField) -> list[str]:
    """Return what a browser would post if the field were drawn now and left alone."""
    widget, value = _widget(field), field.field.prepare_value(field.initial)
    if isinstance(widget, forms.CheckboxInput):
        return ["on"] if value else []
    drawn = None if isinstance(widget, forms.PasswordInput) else widget.format_value(value)
    return [each for each in (drawn if isinstance(drawn, list) else [drawn]) if each and each.strip()]


def _digest(value: str) -> str:
    # Browsers rewrite line breaks.
    return hashlib.sha256("\n".join(value.strip().splitlines()).encode(errors="replace")).hexdigest()[:16]


def _quoted(field: forms.BoundField) -> str:
    labels = {str(value): str(label) for value, label in getattr(field.field, "choices", ())}
    value = "".join(_saved(field))
    return Truncator(labels.get(value, value)).chars(LONGEST_QUOTE)
