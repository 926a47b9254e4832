import re
import shlex
from typing import Any

from django import forms
from django.utils.safestring import SafeString
from django.utils.translation import gettext_lazy as _

from kandev.core.encrypted import WrongKey, is_readable
from kandev.core.secret_inputs import SecretTextarea
from kandev.core.stale_edits import EditForm
from kandev.workbench.forms.fields import CODE
from kandev.workbench.forms.sandbox import HostsField, SharesField
from kandev_runner.offers import offer_of
from kandev_runner.profiles import BAD_NAME, PRESETS, VARIABLE_NAME, Preset, split_variables
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile

ASSIGNMENT = re.compile(r"(?:export\s+)?(\w+)\s*=\s*(.*)")


def parse_variables(text: str) -> dict[str, str]:
    """Parse NAME=value lines, as people copy them from a shell profile or a .env file."""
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


def _is_variable(line: str) -> bool:
    match = ASSIGNMENT.fullmatch(line.strip())
    return bool(match and VARIABLE_NAME.fullmatch(match[1]))


class SecretLines(SecretTextarea):
    """Keeps each valid line across a form error, even an error in another line. New input is added to them."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> str:
        earlier = super().value_from_datadict({f"{name}-sealed": data.get(f"{name}-sealed", "")}, files, name)
        typed: str = data.get(name, "")
        self.posted = "\n".join(filter(_is_variable, f"{earlier}\n{typed}".split("\n")))
        return typed

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        # The base class takes this mark as a reason to keep nothing.
        self.attrs["aria-invalid"] = attrs.pop("aria-invalid", False) if attrs else False
        return super().render(name, value, attrs, renderer)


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
        if not all(map(VARIABLE_NAME.fullmatch, parse_variables(super().clean(value)))):
            raise forms.ValidationError(BAD_NAME)
        return parse_variables(self.widget.posted)


class AgentForm(EditForm, forms.Form):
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
        widget=forms.Select,
        help_text=_("How freely the agent acts. Its modes and models are listed once it has run, or passed its test."),
    )
    model = forms.CharField(label=_("Default model"), required=False, max_length=200, widget=forms.Select)
    approve_all = forms.BooleanField(
        label=_("Approve every request"),
        required=False,
        help_text=_("For unattended work: the agent edits files and runs commands without asking."),
    )
    on_limit = forms.ChoiceField(
        label=_("At a usage limit"),
        required=False,
        choices=AgentProfile.OnLimit.choices,
        help_text=_("Unless it pauses, it also goes on after an overloaded provider or a restart."),
    )
    fallback_agent = forms.ModelChoiceField(
        AgentProfile.objects.conversing(), label=_("Agent to hand over to"), required=False
    )
    shares = SharesField()
    allowed_hosts = HostsField()

    def __init__(self, data: Any, profile: AgentProfile) -> None:
        self.has_wrong_key = not is_readable(profile, "env")
        self.saved = {} if self.has_wrong_key else profile.env
        shown = ["name", "mode", "model", "approve_all", "on_limit", "fallback_agent", "shares", "allowed_hosts"]
        initial = forms.model_to_dict(profile, shown)
        super().__init__(data, initial=initial | {"command": shlex.join(profile.command), "kept": list(self.saved)})
        self.fields["kept"].choices = [(name, name) for name in self.saved]  # type: ignore[attr-defined]
        offer = offer_of(profile)
        # A mode's id may be a URL that ends in its name.
        modes = {mode["id"].rpartition("#")[2]: mode["name"] for mode in offer.modes}
        self._list("mode", {"": _("Ask before writing, unless every request is approved")} | modes)
        models = {model["id"]: model["name"] for model in offer.models_offered}
        self._list("model", {"": _("The agent's own default")} | models)
        if self.has_wrong_key:
            self.fields["env"].help_text = WrongKey.message
        if not self.saved:
            del self.fields["kept"]

    def _list(self, field: str, names: dict[str, Any]) -> None:
        """Set a select's choices. The current value stays even if not offered, or saving would drop it."""
        unlisted = {each: each for each in (self.initial[field], self.data.get(field)) if each and each not in names}
        self.fields[field].widget.choices = list((names | unlisted).items())

    def clean_env(self) -> dict[str, str]:
        # Saving none would destroy those that the right key still opens.
        if self.has_wrong_key and not self.cleaned_data["env"]:
            raise forms.ValidationError(WrongKey.message)
        return dict(self.cleaned_data["env"])

    def clean_on_limit(self) -> str:
        return str(self.cleaned_data["on_limit"] or self.initial["on_limit"])

    def clean_command(self) -> list[str]:
        try:
            return shlex.split(self.cleaned_data["command"])
        except ValueError:
            raise forms.ValidationError(_("A quotation mark is not closed, or the line ends in a backslash.")) from None

    def profile_fields(self) -> dict[str, Any]:
        fields = dict(self.cleaned_data)
        kept = {name: self.saved[name] for name in fields.pop("kept", ())}
        # Among the variables a key is hidden, and in the command it is not.
        leading, command = split_variables(fields["command"])
        return fields | {"command": command, "env": kept | fields["env"] | leading}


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
