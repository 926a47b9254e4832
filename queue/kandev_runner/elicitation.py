"""The schema of an agent's question, as the fields that are stored with it. docs/rest.md lists their keys."""

from typing import Any

from acp import schema

from kandev_runner.content import clip

MAX_FIELDS = 50
MAX_CHOICES = 300


def fields_of(form: schema.ElicitationSchema) -> list[dict[str, Any]] | None:
    """Convert the form to fields, or return None if it cannot be shown. Skip an optional field of unknown type."""
    properties, required = form.properties or {}, form.required or []
    if len(properties) > MAX_FIELDS:
        return None
    fields = []
    for name, about in properties.items():
        shape = _shape(about)
        if shape is None or len(shape.get("choices", [])) > MAX_CHOICES:
            if name in required:
                return None
            continue
        fields.append(_texts(about, name) | shape | {"name": name, "required": name in required})
    return fields


def _shape(about: Any) -> dict[str, Any] | None:
    match about:
        case schema.StringPropertySchema() if about.one_of or about.enum:
            shape: dict[str, Any] = {"type": "choice", "choices": _choices(about.one_of or about.enum or [])}
        case schema.StringPropertySchema():
            shape = {"type": about.format or "string", "min": about.min_length, "max": about.max_length}
        case schema.IntegerPropertySchema():
            shape = {"type": "integer", "min": about.minimum, "max": about.maximum}
        case schema.NumberPropertySchema():
            shape = {"type": "number", "min": about.minimum, "max": about.maximum}
        case schema.BooleanPropertySchema():
            shape = {"type": "boolean"}
        case schema.MultiSelectPropertySchema(
            items=schema.TitledMultiSelectItems(any_of=options) | schema.StringMultiSelectItems(enum=options)
        ):
            shape = {"type": "choices", "choices": _choices(options), "min": about.min_items, "max": about.max_items}
        case _:
            return None
    return {key: value for key, value in (shape | {"default": about.default}).items() if value is not None}


def _choices(options: list[schema.EnumOption] | list[str]) -> list[dict[str, str]]:
    values = [option if isinstance(option, str) else option.const for option in options]
    return [{"value": value} | _texts(option, value) for value, option in zip(values, options, strict=True)]


def _texts(about: Any, name: str) -> dict[str, str]:
    # Not a bare getattr: a string has a `title` too.
    title, description = ("", "") if isinstance(about, str) else (about.title, about.description)
    return {"label": clip(title or name, 1000), "help": clip(description or "", 1000)}
