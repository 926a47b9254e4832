"""The form with which a person answers an agent's question."""

from collections.abc import Mapping
from datetime import date
from typing import Any

from django import forms
from django.core.validators import RegexValidator
from django.utils.html import format_html
from django.utils.translation import gettext as _

from kandev.core.errors import Invalid
from kandev.core.text import MAX_LONG_TEXT, UNSTORABLE

# The ids of a question's two options.
ACCEPT, DECLINE = "accept", "decline"
IS_STORABLE = RegexValidator(UNSTORABLE, inverse_match=True)


class QuestionForm(forms.Form):
    def __init__(self, asked: list[dict[str, Any]], *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.asked = asked
        self.fields.update({field["name"]: _form_field(field) for field in asked})

    def clean(self) -> None:
        for field in self.asked:
            value = self.cleaned_data.get(field["name"])
            if isinstance(value, list) and value:
                least, most = field.get("min", 1), field.get("max", len(field["choices"]))
                if not least <= len(value) <= most:
                    text = _("Choose from %(least)d to %(most)d of these.")
                    self.add_error(field["name"], text % {"least": least, "most": most})


def clean_values(asked: list[dict[str, Any]], values: Mapping[str, Any]) -> dict[str, Any]:
    """Validate the answers and convert them to the types that the agent asked for. Leave out empty ones."""
    lists = {field["name"] for field in asked if field["type"] == "choices"}
    # A page gives each field's values as a list, and Django's fields read anything else as text.
    typed = {name: _as_typed(value, many=name in lists) for name, value in values.items()}
    form = QuestionForm(asked, typed)
    if not form.is_valid():
        raise Invalid(" ".join(f"{form[name].label}: {errors[0]}" for name, errors in form.errors.items()))
    given = {name: value for name, value in form.cleaned_data.items() if value not in (None, "", [])}
    return {name: value.isoformat() if isinstance(value, date) else value for name, value in given.items()}


def answers(data: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """List each field's label, and its answer in the words that the person saw."""
    rows = []
    for field in data["fields"]:
        value = data.get("values", {}).get(field["name"], "")
        if "choices" in field:
            chosen = value if isinstance(value, list) else [value]
            value = ", ".join(choice["label"] for choice in field["choices"] if choice["value"] in chosen)
        rows.append((field["label"], value))
    return rows


def _as_typed(value: Any, *, many: bool) -> Any:
    items = [str(item) for item in (value if isinstance(value, list) else [value]) if item is not None]
    return list(dict.fromkeys(items)) if many else next(iter(items), "")


def _form_field(field: dict[str, Any]) -> forms.Field:
    common: dict[str, Any] = {"label": field["label"], "help_text": field["help"], "required": field["required"]}
    common |= {
        "initial": field.get("default"),
        "error_messages": {"invalid_choice": _("The agent did not offer that option.")},
    }
    choices = [(choice["value"], _choice_label(choice)) for choice in field.get("choices", [])]
    bounds: dict[str, Any] = {"min_value": field.get("min"), "max_value": field.get("max")}
    lengths = {"min_length": field.get("min"), "max_length": min(field.get("max", MAX_LONG_TEXT), MAX_LONG_TEXT)}
    match field["type"]:
        case "choice":
            return forms.ChoiceField(choices=choices, widget=forms.RadioSelect, **common)
        case "choices":
            return forms.MultipleChoiceField(choices=choices, widget=forms.CheckboxSelectMultiple, **common)
        case "boolean":
            # No is an answer too.
            common["required"] = False
            return forms.BooleanField(**common)
        case "integer":
            return forms.IntegerField(**bounds, **common)
        case "number":
            return forms.FloatField(**bounds, **common)
        case "email":
            return forms.EmailField(validators=[IS_STORABLE], **lengths, **common)
        case "date":
            return forms.DateField(widget=forms.DateInput({"type": "date"}), **common)
        case "date-time":
            return forms.DateTimeField(widget=forms.DateTimeInput({"placeholder": "2030-01-31 09:00+01:00"}), **common)
    return forms.CharField(validators=[IS_STORABLE], **lengths, **common)


def _choice_label(choice: dict[str, str]) -> str:
    return format_html('{label} <span class="muted">{help}</span>', **choice) if choice["help"] else choice["label"]
