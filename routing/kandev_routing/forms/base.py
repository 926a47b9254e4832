import copy
from typing import TYPE_CHECKING, Any

from django import forms
from django.db.models import Model

if TYPE_CHECKING:
    ModelForm = forms.ModelForm[Any]
else:
    ModelForm = forms.ModelForm


class Draft(ModelForm):
    """A model form that validates on a copy of the row, so that only the write function changes the row."""

    def __init__(self, data: Any, row: Model | None = None, **options: Any) -> None:
        super().__init__(data, instance=copy.copy(row), **options)
