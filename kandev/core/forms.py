from collections.abc import Iterator
from contextlib import contextmanager

from django.forms import BaseForm

from kandev.core.errors import Conflict, Invalid, TooLarge


@contextmanager
def refusals_on(form: BaseForm, field: str | None = None) -> Iterator[None]:
    """Show a write's refusal as an error of the form, which keeps what was typed."""
    try:
        yield
    except (Conflict, Invalid, TooLarge) as refusal:
        form.add_error(field, str(refusal.message))
