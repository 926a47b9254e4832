import re
import shlex
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from kandev.workbench.forms.fields import CODE
from kandev_tasks.models import SHELL, AgentProfile
from kandev_tasks.profiles import PRESETS, Preset

ASSIGNMENT = re.compile(r"(?:export\s+)?(\w+)\s*=\s*(.*)")


def parse_variables(text: str) -> dict[str, str]:
    """NAME=value lines, as people copy them from a shell profile or a .env file."""
    variables = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        if not (match := ASSIGNMENT.fullmatch(line)):
            raise forms.ValidationError(_("Line %(number)d is not NAME=value."), params={"number": number})
        name, value = match.groups()
        quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
        variables[name] = value[1:-1] if quoted else value
    return variables


class SecretLines(forms.Textarea):
    def format_value(self, value: Any) -> None:
        """Keys never come back in a page, not even beside an error."""


class VariablesField(forms.CharField):
    def __init__(self) -> None:
        super().__init__(
            label=_("Environment variables"),
            required=False,
            max_length=100_000,
            widget=SecretLines(CODE | {"rows": 2, "placeholder": "API_KEY=…"}),
            help_text=_(
                "One NAME=value a line, never shown again. An agent that is signed in on the server needs none."
            ),
        )

    def clean(self, value: Any) -> dict[str, str]:
        return parse_variables(super().clean(value))


class AgentForm(forms.Form):
    name = forms.CharField(label=_("Name"), max_length=100)
    command = forms.CharField(
        label=_("Command"),
        max_length=10_000,
        widget=forms.TextInput(CODE),
        help_text=_("Starts an agent that speaks the Agent Client Protocol. No shell runs it."),
    )
    env = VariablesField()
    kept = forms.MultipleChoiceField(
        label=_("Saved variables"),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text=_("Untick one to remove it."),
    )
    mode = forms.CharField(
        label=_("Starting mode"),
        required=False,
        max_length=100,
        help_text=_("One of the agent's own modes. Empty leaves it to the agent."),
    )
    approve_all = forms.BooleanField(
        label=_("Approve every request"),
        required=False,
        help_text=_("For unattended work: the agent edits files and runs commands without asking."),
    )

    def __init__(self, data: Any, profile: AgentProfile) -> None:
        initial = {"command": shlex.join(profile.command), "kept": list(profile.env)}
        super().__init__(data, initial=forms.model_to_dict(profile, ["name", "mode", "approve_all"]) | initial)
        self.saved = profile.env
        self.fields["kept"].choices = [(name, name) for name in profile.env]  # type: ignore[attr-defined]
        if not profile.env:
            del self.fields["kept"]

    def clean_command(self) -> list[str]:
        try:
            return shlex.split(self.cleaned_data["command"])
        except ValueError:
            raise forms.ValidationError(_("A quotation mark is not closed, or the line ends in a backslash.")) from None

    def profile_fields(self) -> dict[str, Any]:
        fields = dict(self.cleaned_data)
        kept = {name: self.saved[name] for name in fields.pop("kept", ())}
        return fields | {"env": kept | fields["env"]}


def profile_from(preset: Preset) -> AgentProfile:
    return AgentProfile(name=preset.name, command=preset.command, env=preset.env, mode=preset.mode)


class FirstAgentForm(forms.Form):
    agent = forms.ChoiceField(
        label=_("Agent"),
        widget=forms.RadioSelect({"class": "choices"}),
        initial=SHELL,
        choices=[(SHELL, "Shell"), *((key, preset.name) for key, preset in PRESETS.items())],
        help_text=_("Shell runs prompts as scripts and needs no account. Most others need Node.js on the server."),
    )
    env = VariablesField()
