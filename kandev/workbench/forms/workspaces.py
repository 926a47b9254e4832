from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, cast

from django import forms
from django.utils.translation import gettext_lazy as _

from kandev.accounts.models import User
from kandev.core.forms import Lines, clean_with, refusals_on
from kandev.core.stale_edits import EditForm
from kandev.workbench.forms.copy_files import CopyFilesField
from kandev.workbench.forms.fields import CODE
from kandev.workbench.forms.sandbox import HostsField, NetworkField, SandboxField, SetupHostsField, SharesField
from kandev_queue.budgets import MOST_DAILY_TOKENS, MOST_DAILY_TURNS
from kandev_tasks.models import DEFAULT_PROCESSES, LARGEST_LIMIT, LEAST_MEMORY_MB, LEAST_PROCESSES
from kandev_workflow.clones import clean_address, clone_repository, folder_for
from kandev_workflow.workspaces import clean_folder
from kandev_worktrees.models import Repository


class FolderForm(forms.Form):
    clone_url = forms.CharField(
        label=_("Address to clone"),
        max_length=1000,
        required=False,
        widget=forms.TextInput(CODE | {"placeholder": "https://github.com/owner/name"}),
        help_text=_("For a project that is not on the server yet. With no folder, it goes to ~/NAME."),
    )
    path = forms.CharField(
        label=_("Folder"),
        max_length=4096,
        widget=forms.TextInput(CODE | {"autofocus": True, "placeholder": "~/code/project"}),
        help_text=_("The full path of a project on the server. Agents work here."),
    )
    name = forms.CharField(
        label=_("Name"), max_length=100, required=False, help_text=_("Empty takes the folder's name.")
    )
    copy_files = CopyFilesField()
    sandbox = SandboxField()

    field_order = ["path", "clone_url"]

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        cast(SandboxField, self.fields["sandbox"]).explain()
        if self.initial.get("path"):
            del self.fields["clone_url"]
        else:
            self.fields["path"].required = False

    def clean_path(self) -> str:
        if address := "clone_url" in self.fields and self.data.get("clone_url", "").strip():
            return str(clean_with(partial(folder_for, address), self.cleaned_data["path"]))
        return clean_with(clean_folder, self.cleaned_data["path"])

    def clean_clone_url(self) -> str:
        return self.cleaned_data["clone_url"] and clean_with(clean_address, self.cleaned_data["clone_url"])

    def clone(self) -> None:
        """Clone a valid form's address, if it has one. This is slow, so no transaction may be open."""
        if self.is_valid() and (address := self.cleaned_data.pop("clone_url")):
            with refusals_on(self, "clone_url"):
                clone_repository(address, self.cleaned_data["path"])

    def clean_name(self) -> str:
        folder = self.cleaned_data.get("path", "")
        return str(self.cleaned_data["name"] or (Path(folder).name or folder)[:100])


class WorkspaceForm(EditForm, FolderForm):
    members = forms.ModelMultipleChoiceField(
        User.objects.order_by("username"),
        label=_("Members"),
        required=False,
        widget=forms.CheckboxSelectMultiple({"class": "choices"}),
        help_text=_(
            "Membership is shell access: a member can run any command. Without the sandbox that is as the server's "
            "user, and other people's recordings are private from members only by convention."
        ),
    )
    use_worktrees = forms.BooleanField(
        label=_("Give each task its own git worktree"),
        required=False,
        initial=True,
        help_text=_("Tasks can then run side by side. A folder with no git repository in it is used as it is."),
    )
    included = forms.MultipleChoiceField(
        label=_("Repositories"),
        widget=forms.CheckboxSelectMultiple({"class": "choices"}),
        help_text=_("A new task gets a worktree of each that is ticked, and its merge lands in all or in none."),
        error_messages={"required": _("Keep at least one repository in the workspace's tasks.")},
    )
    read_only = forms.MultipleChoiceField(
        label=_("Read-only repositories"),
        required=False,
        widget=forms.CheckboxSelectMultiple({"class": "choices"}),
        help_text=_("Agents can read these, and no change to them is merged or pushed."),
    )
    use_checkpoints = forms.BooleanField(
        label=_("Save a checkpoint before each turn"),
        required=False,
        initial=True,
        help_text=_(
            "Any turn in a worktree can then be undone. The files are kept in the repository, under hidden refs."
        ),
    )
    setup_command = Lines(
        label=_("Set-up command"),
        required=False,
        max_length=4000,
        widget=forms.Textarea(CODE | {"rows": 2}),
        help_text=_("Runs once in each new worktree, which has no ignored files such as .venv or .env."),
    )
    run_command = Lines(
        label=_("Run command"),
        required=False,
        max_length=4000,
        widget=forms.Textarea(CODE | {"rows": 2, "placeholder": "npm run dev -- --port $PORT"}),
        help_text=_("Starts the project from a task's App tab. It must listen on $PORT, and run in the foreground."),
    )
    shares = SharesField()
    network = NetworkField()
    allowed_hosts = HostsField()
    setup_hosts = SetupHostsField()
    max_memory_mb = forms.IntegerField(
        label=_("Most memory for a task, in MB"),
        required=False,
        min_value=LEAST_MEMORY_MB,
        max_value=LARGEST_LIMIT,
        help_text=_("For all of a sandboxed task's processes and its /tmp. Empty means half of the machine's."),
    )
    max_processes = forms.IntegerField(
        label=_("Most processes for a task"),
        required=False,
        initial=DEFAULT_PROCESSES,
        min_value=LEAST_PROCESSES,
        max_value=LARGEST_LIMIT,
        help_text=_("Threads count too. Past either limit, the turn or program is ended."),
    )
    max_turn_minutes = forms.FloatField(
        label=_("Longest turn, in minutes"),
        required=False,
        min_value=0.01,
        help_text=_("A longer turn is ended, and its queue pauses. Empty means no limit."),
    )
    daily_turns = forms.IntegerField(
        label=_("Most turns in 24 hours"),
        required=False,
        min_value=0,
        max_value=MOST_DAILY_TURNS,
        help_text=_("Holds every agent. Past a budget, prompts wait until it has room again. Empty means no limit."),
    )
    daily_tokens = forms.IntegerField(
        label=_("Most tokens in 24 hours"),
        required=False,
        min_value=0,
        max_value=MOST_DAILY_TOKENS,
        help_text=_("Counts the tokens that agents report, cached ones too."),
    )
    daily_budget = forms.FloatField(
        label=_("Highest cost in 24 hours"),
        required=False,
        min_value=0,
        help_text=_("Counts the cost that agents report, in each currency separately. Codex reports none."),
    )

    field_order = [
        "path",
        "clone_url",
        "name",
        "members",
        "use_worktrees",
        "included",
        "read_only",
        "use_checkpoints",
        "copy_files",
        "setup_command",
        "run_command",
        "sandbox",
        "shares",
        "network",
        "allowed_hosts",
        "setup_hosts",
    ]

    def __init__(self, *args: Any, repositories: Mapping[str, Repository] = {}, **options: Any) -> None:
        super().__init__(*args, **options)
        self.initial = {
            **self.initial,
            "included": [name for name, row in repositories.items() if row.is_included],
            "read_only": [name for name, row in repositories.items() if not row.is_writable],
        }
        for field in ("included", "read_only"):
            cast(forms.MultipleChoiceField, self.fields[field]).choices = [(name, name) for name in repositories]
            if not repositories:
                del self.fields[field]
        self.repository_names = list(repositories)
        if learned := self.initial.get("setup_hosts"):
            cast(SetupHostsField, self.fields["setup_hosts"]).choices = [(host, host) for host in learned]
        else:
            del self.fields["setup_hosts"]

    @property
    def changes(self) -> dict[str, Any]:
        changes = super().changes
        ticks = [changes.pop(field, None) for field in ("included", "read_only")]
        # Another folder has other repositories.
        if ticks != [None, None] and "path" not in changes:
            included, read_only = self.cleaned_data["included"], self.cleaned_data["read_only"]
            changes["repositories"] = [
                {"path": name, "is_included": name in included, "is_writable": name not in read_only}
                for name in self.repository_names
            ]
        return changes

    def clean_max_processes(self) -> int:
        return int(self.cleaned_data["max_processes"] or DEFAULT_PROCESSES)
