import copy
from typing import TYPE_CHECKING, Any

from django import forms
from django.db.models import Model

if TYPE_CHECKING:
    ModelForm = forms.ModelForm[Any]
else:
    ModelForm = forms.ModelForm


class Draft(ModelForm):
    """Checks its data on a copy of the row. The row itself changes only in the function that makes the write."""

    def __init__(self, data: Any, row: Model | None = None, **options: Any) -> None:
        super().__init__(data, instance=copy.copy(row), **options)
