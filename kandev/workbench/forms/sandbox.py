"""The sandbox's fields, for the forms of workspaces and agents."""

from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from kandev.core.forms import clean_with
from kandev.workbench.forms.fields import CODE, ListOfLines
from kandev_execution.bubblewrap import sandbox_problem
from kandev_execution.network.hosts import clean_hosts
from kandev_execution.shares import clean_shares
from kandev_tasks.models import Workspace

WRITABLE = "rw "


class SandboxField(forms.BooleanField):
    def __init__(self) -> None:
        super().__init__(
            label=_("Confine agents in a sandbox"),
            required=False,
            initial=lambda: not sandbox_problem(),
            help_text=_(
                "They can write only in their task's folder, cannot read your home, Kandev's data or other "
                "tasks, and by default reach only listed hosts. Without it, they can do whatever the server's "
                "user can."
            ),
        )

    def validate(self, value: bool) -> None:
        if value and (problem := sandbox_problem()):
            raise forms.ValidationError(problem)

    def explain(self) -> None:
        """Append why the sandbox is unavailable to the help text. Call it on a form's own copy of the field."""
        if problem := sandbox_problem():
            self.help_text = f"{self.help_text} {problem}"


class SharesField(ListOfLines):
    def __init__(self) -> None:
        super().__init__(
            label=_("Shared with the sandbox"),
            required=False,
            max_length=100_000,
            widget=forms.Textarea(CODE | {"rows": 2, "placeholder": "~/datasets\nrw ~/results"}),
            help_text=_(
                "One file or folder a line, read-only. Put “rw” and a space before one that may be written. "
                "Settings such as ~/.npmrc come along anyway, but their tokens only if the file is listed here."
            ),
        )

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, list):
            return "\n".join(WRITABLE * share["writable"] + share["path"] for share in value)
        return value

    def clean(self, value: Any) -> list[dict[str, Any]]:
        lines = filter(None, map(str.strip, super().clean(value).split("\n")))
        shares = ({"path": line.removeprefix(WRITABLE), "writable": line.startswith(WRITABLE)} for line in lines)
        return clean_with(clean_shares, shares)


class NetworkField(forms.ChoiceField):
    def __init__(self) -> None:
        super().__init__(
            label=_("The sandbox's network"),
            required=False,
            choices=Workspace.Network.choices,
            initial=Workspace.Network.LISTED,
            help_text=_(
                "Listed are the agent's provider, the hosts that the set-up command uses, and those below. With any "
                "public address, an agent can send the code and its login anywhere. On the server's own network, it "
                "also reaches every service on this machine and your LAN, and can take your Kandev sign-in."
            ),
        )

    def clean(self, value: Any) -> str:
        return str(super().clean(value) or Workspace.Network.LISTED)


class HostsField(ListOfLines):
    def __init__(self) -> None:
        super().__init__(
            label=_("Allowed hosts"),
            required=False,
            max_length=200_000,
            widget=forms.Textarea(CODE | {"rows": 2, "placeholder": "*.example.com\nlocalhost:5432"}),
            help_text=_(
                "One name, *.domain or host:port a line, which the sandbox may reach. With no port, that means 80 "
                "and 443. A port of localhost appears inside."
            ),
        )

    def clean(self, value: Any) -> list[str]:
        return clean_with(clean_hosts, super().clean(value).split())


class SetupHostsField(forms.MultipleChoiceField):
    def __init__(self) -> None:
        super().__init__(
            label=_("Hosts that the set-up command used"),
            required=False,
            widget=forms.CheckboxSelectMultiple,
            help_text=_("They stay allowed while they are ticked."),
        )
