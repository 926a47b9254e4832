"""The field for a workspace's `copy_files`. Its script offers the .env files of the folder that the form names."""

from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from kandev.workbench.forms.fields import CODE, ListOfLines
from kandev_tasks.copy_files import validate_copy_files


class CopyFilesWidget(forms.Textarea):
    template_name = "workbench/forms/copy_files.html"


class CopyFilesField(ListOfLines):
    def __init__(self) -> None:
        super().__init__(
            label=_("Files to copy into each worktree"),
            required=False,
            max_length=100_000,
            widget=CopyFilesWidget(CODE | {"rows": 2}),
            help_text=_("Ignored files that the project needs, such as .env, one a line. Agents can read them."),
        )

    def clean(self, value: Any) -> list[str]:
        paths = list(dict.fromkeys(filter(None, map(str.strip, super().clean(value).split("\n")))))
        validate_copy_files(paths)
        return paths
