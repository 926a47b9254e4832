"""The form that puts an agent to work, on a new task or on one that is there."""

from itertools import zip_longest
from typing import Any, cast

from django import forms
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from kandev.core.forms import LongText, refusals_on
from kandev.core.stale_edits import check_version
from kandev.core.text import storable
from kandev.workbench.attempts.forms import AttemptForm
from kandev_queue.prompts import MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS, Excess
from kandev_tasks.attempt_landings import MOST_ATTEMPTS
from kandev_tasks.list_parser import ADDRESS
from kandev_tasks.models import AgentProfile, Step, Workspace
from kandev_workflow.attempts.new_attempts import require_worktree_per_task
from kandev_workflow.sources import Source, read_source
from kandev_workflow.task_start import Choice, Extras, boards_agent, starting_step, starts_by_itself, usual_agent
from kandev_worktrees.folders import has_repositories, require_branch


class AttachmentIds(forms.Field):
    """The ids of files that the page's script has uploaded."""

    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> tuple[str, ...]:
        if len(value or ()) > MAX_ATTACHMENTS:
            raise forms.ValidationError(Excess.ATTACHMENTS.value)
        return tuple(map(storable, value or ()))


class Repeated(forms.Field):
    """One value for each row that the page's script has added."""

    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> list[str]:
        if len(value or ()) >= MOST_ATTEMPTS:
            raise forms.ValidationError(_("A task has at most five attempts."))
        return list(value or ())


class StepSelect(forms.Select):
    def create_option(self, name: str, value: Any, *args: Any, **options: Any) -> dict[str, Any]:
        option = super().create_option(name, value, *args, **options)
        if starts_by_itself(value.instance):
            option["attrs"]["data-agent"] = value.instance.agent_id
            option["attrs"]["data-runs-script"] = not value.instance.abilities.converses
        return option


class StartForm(forms.Form):
    """`start.js` fills in what the chosen agent offers. A model that it lacks falls back, so none is refused here."""

    template_name = "workbench/start/fields.html"
    max_file_bytes = MAX_ATTACHMENT_BYTES

    prompt = LongText(5, label=_("First prompt"), required=False, autofocus=True)
    prompt.widget.attrs["data-draft"] = True
    agent = forms.ModelChoiceField(AgentProfile.objects.all(), label=_("Agent"), empty_label=None)
    attachments = AttachmentIds(required=False)
    model = forms.CharField(label=_("Model"), max_length=200, required=False, widget=forms.Select)
    effort = forms.CharField(label=_("Reasoning effort"), max_length=200, required=False, widget=forms.Select)
    plan_mode = forms.BooleanField(label=_("Plan first, and wait for my approval"), required=False)
    base_branch = forms.CharField(
        label=_("Base branch"),
        max_length=200,
        required=False,
        widget=forms.TextInput({"autocapitalize": "none", "autocomplete": "off", "spellcheck": "false"}),
        help_text=_("Empty takes the one that is checked out."),
    )

    def __init__(self, data: Any, workspace: Workspace, *, takes_base: bool = True, **options: Any) -> None:
        super().__init__(data, **options)
        self.workspace = workspace
        if "agent" not in self.initial:
            self.initial["agent"] = usual_agent(workspace)
        if not (takes_base and workspace.use_worktrees and has_repositories(workspace)):
            del self.fields["base_branch"]

    def clean_base_branch(self) -> str:
        name: str = self.cleaned_data["base_branch"]
        with refusals_on(self, "base_branch"):
            if name:
                require_branch(self.workspace.path, name)
        return name

    @property
    def extras(self) -> Extras:
        files, model, effort, plan = map(self.cleaned_data.__getitem__, ("attachments", "model", "effort", "plan_mode"))
        return Extras(files, model, effort, plan_mode=plan)


class NewTaskForm(StartForm):
    """`issues.js` lists the open issues in `from_url`, and puts the version of the text that it shows beside it."""

    from_url = forms.CharField(label=_("Issue"), required=False, max_length=1000, widget=forms.Select)
    source_version = forms.CharField(required=False, max_length=100, widget=forms.HiddenInput)
    title = forms.CharField(
        label=_("Title"), required=False, max_length=200, help_text=_("Empty takes the prompt's first line.")
    )
    step = forms.ModelChoiceField(
        Step.objects.none(), label=_("Step"), required=False, empty_label=None, widget=StepSelect
    )
    # The attempts after the first, as rows of `AttemptForm`.
    more_agent, more_model, more_effort = (Repeated(required=False) for _each in range(3))

    def __init__(self, data: Any, workspace: Workspace, **options: Any) -> None:
        options.setdefault("auto_id", "new-task-%s")
        if agent_id := boards_agent(workspace, starting_step(workspace)):
            options["initial"] = {"agent": agent_id} | options.get("initial", {})
        super().__init__(data, workspace, **options)
        cast(Any, self.fields["step"]).queryset = workspace.steps.all()
        self.initial.setdefault("step", starting_step(workspace))
        # A step may name its own agent, and a task that starts later needs none.
        self.fields["agent"].required = False
        self.source: Source | None = None
        # The app that has forges is above this one.
        self.has_forge = hasattr(workspace, "forge")
        self.more_attempts: list[Choice] = []
        self.attempt_row = AttemptForm(auto_id="more-ROW-%s") if "base_branch" in self.fields else None

    def clean(self) -> None:
        names = list(AttemptForm.base_fields)
        for row in zip_longest(*(self.cleaned_data.get(f"more_{name}", ()) for name in names), fillvalue=""):
            form = AttemptForm(dict(zip(names, row, strict=True)))
            if not form.is_valid():
                raise forms.ValidationError(form.problem)
            self.more_attempts.append(form.choice)
        if self.more_attempts:
            with refusals_on(self):
                require_worktree_per_task(self.workspace)
            if not (self.errors or self.cleaned_data["agent"]):
                self.add_error("agent", self.fields["agent"].error_messages["required"])

    def clean_from_url(self) -> str:
        address, prompt = self.cleaned_data["from_url"], self.cleaned_data.get("prompt", "")
        if not address and self.has_forge and ADDRESS.fullmatch(prompt):
            address, self.cleaned_data["prompt"] = prompt, ""
        with refusals_on(self, "from_url"):
            self.source = read_source(self.workspace, address) if address else None
        return str(address)

    def clean_source_version(self) -> None:
        with refusals_on(self, "from_url"):
            if self.source:
                check_version(self.source.version, self.cleaned_data["source_version"] or None)

    def clean_title(self) -> str:
        first_line = self.cleaned_data.get("prompt", "").partition("\n")[0].strip()
        title = self.cleaned_data["title"] or (
            self.source.title if self.source else Truncator(first_line[:200]).chars(80)
        )
        if not title and not self.errors.keys() & {"prompt", "from_url"}:
            raise forms.ValidationError(_("Give a prompt or a title."))
        return title

    def clean_step(self) -> Step | None:
        return self.cleaned_data["step"] or self.workspace.steps.first()
