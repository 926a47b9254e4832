from typing import Any, cast

from django import forms

from kandev_tasks.models import Step, Workspace


class StepChoice(forms.ModelChoiceField):  # type: ignore[type-arg]
    def __init__(self, **options: Any) -> None:
        super().__init__(Step.objects.none(), **options)


class BoardForm(forms.Form):
    """Offers one workspace's steps."""

    def __init__(self, workspace: Workspace, data: Any = None, **options: Any) -> None:
        super().__init__(data, **options)
        for field in self.fields.values():
            if isinstance(field, StepChoice):
                cast(Any, field).queryset = workspace.steps.all()
