from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from django.db import DatabaseError
from django.forms import BaseForm, CharField, Textarea, ValidationError

from kandev.core.errors import Conflict, Invalid, TooLarge
from kandev.core.outages import log_outage
from kandev.core.text import MAX_LONG_TEXT

T = TypeVar("T")


class Lines(CharField):
    """Text with LF line breaks. A browser posts CRLF, and a shell would take the CR as part of the line."""

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


class LongText(Lines):
    """A prompt, a description or a script."""

    def __init__(self, rows: int, css_class: str = "", *, autofocus: bool = False, **options: Any) -> None:
        widget = Textarea({"rows": rows, "class": css_class, "autofocus": autofocus})
        super().__init__(max_length=MAX_LONG_TEXT, widget=widget, **options)
        # A browser would silently cut a pasted text at this length.
        del self.widget.attrs["maxlength"]


@contextmanager
def refusals_on(form: BaseForm, field: str | None = None) -> Iterator[None]:
    """Show a write's refusal as an error of the form, which keeps what was typed."""
    try:
        yield
    except (Conflict, Invalid, TooLarge) as refusal:
        form.add_error(field, str(refusal.message))
    except DatabaseError as error:
        if not (outage := log_outage(error)):
            raise
        form.add_error(None, str(outage.message))


def clean_with(clean: Callable[[Any], T], value: Any) -> T:
    """Clean a field's value with a domain function, and raise its refusal as the field's error."""
    try:
        return clean(value)
    except Invalid as refusal:
        raise ValidationError(str(refusal.message)) from None
