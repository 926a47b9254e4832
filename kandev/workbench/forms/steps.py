from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from kandev.core.forms import LongText
from kandev.core.stale_edits import EditForm
from kandev_tasks.models import AgentProfile, Workspace
from kandev_workflow.forms import BoardForm, StepChoice
from kandev_workflow.steps import template_steps

MERGING = _(
    "Only if its tests passed on exactly its files. If the base has moved, it is updated and tested again first."
)


class StepForm(EditForm, BoardForm):
    name = forms.CharField(label=_("Name"), max_length=100)
    agent = forms.ModelChoiceField(
        AgentProfile.objects.all(), label=_("Agent"), required=False, empty_label=_("The task's own agent")
    )
    prompt = LongText(
        6,
        "mono",
        label=_("Prompt to queue on entry"),
        required=False,
        help_text=_(
            "An agent gets {{title}} and {{description}} filled in. "
            'Shell runs this as a script, with "$TASK_TITLE" and "$TASK_DESCRIPTION" set.'
        ),
    )
    on_done = StepChoice(label=_("When the queue runs dry, move to"), required=False, empty_label=_("Stay here"))
    on_failure = StepChoice(
        label=_("When a turn fails, move to"),
        required=False,
        empty_label=_("Stay here"),
        help_text=_("If that step has an agent or a prompt, the end of the failure's output goes along."),
    )
    requires_changes = forms.BooleanField(
        label=_("Move on only if files changed"),
        required=False,
        help_text=_("Otherwise the task stays, and shows on Home with the agent's last words."),
    )
    is_test = forms.BooleanField(
        label=_("This is a test step"), required=False, help_text=_("Its result shows on the card and before a merge.")
    )
    retests = forms.BooleanField(
        label=_("Test again after later changes"),
        required=False,
        help_text=_("A turn that changes files after this test step brings the task back to it."),
    )
    reviews = forms.BooleanField(
        label=_("Its agent reviews the changes"),
        required=False,
        help_text=_(
            "It changes no file. If it approves, the task moves on. "
            "If not, its comments go to the task's agent, in the step for a failed turn."
        ),
    )
    max_running = forms.IntegerField(
        label=_("Most tasks that run at once"),
        required=False,
        min_value=1,
        max_value=10_000,
        help_text=_("The rest start in the column's order. Empty means no limit."),
    )
    merges_on_entry = forms.BooleanField(label=_("Merge a task that enters"), required=False, help_text=MERGING)
    opens_pull_request = forms.BooleanField(
        label=_("Open a pull request"),
        required=False,
        help_text=_(
            "A task that enters is pushed, if its tests passed on exactly its files. The workspace needs a forge."
        ),
    )
    is_done = forms.BooleanField(
        label=_("Tasks here are done"),
        required=False,
        help_text=_("A task with nothing to merge then lets those that wait for it start."),
    )


class AgentSelect(forms.Select):
    """Marks the agents that will stop to ask, for the page to warn of the chosen one."""

    def create_option(self, name: str, value: Any, *args: Any, **options: Any) -> dict[str, Any]:
        option = super().create_option(name, value, *args, **options)
        option["attrs"]["data-asks"] = not value.instance.approve_all
        return option


class TemplateForm(EditForm, forms.Form):
    """Shows what the board has now."""

    agent = forms.ModelChoiceField(
        AgentProfile.objects.conversing(), label=_("Agent that implements"), empty_label=None, widget=AgentSelect
    )
    test_command = LongText(
        2, "mono", label=_("Test command"), initial="make test", help_text=_("Shell runs it in the task's folder.")
    )
    reviewer = forms.ModelChoiceField(
        AgentProfile.objects.conversing(),
        label=_("Agent that reviews"),
        required=False,
        empty_label=_("No reviewer"),
        help_text=_("It reads the diff of each task that has passed, and sends it back until it approves."),
    )
    merge = forms.BooleanField(label=_("Merge without review"), required=False, help_text=MERGING)
    pull_request = forms.BooleanField(
        label=_("Open a pull request"),
        required=False,
        help_text=_(
            "Review pushes a tested task to the forge. The agent then sees to failed checks and trusted comments."
        ),
    )

    def __init__(self, *args: Any, workspace: Workspace, **options: Any) -> None:
        super().__init__(*args, **options)
        implement, self.test, review = template_steps(list(workspace.steps.all()))
        if implement and implement.agent_id and implement.abilities.converses:
            self.initial["agent"] = implement.agent_id
        if self.test and self.test.prompt and not self.test.abilities.converses:
            self.initial["test_command"] = self.test.prompt
        after = self.test.on_done if self.test else None
        if after and after.reviews:
            self.initial["reviewer"], after = after.agent_id, after.on_done
        self.initial["merge"] = bool(after and after.merges_on_entry)
        self.initial["pull_request"] = bool(review and review.opens_pull_request)

    @property
    def any_agent_asks(self) -> bool:
        return AgentProfile.objects.conversing().filter(approve_all=False).exists()

    def clean(self) -> None:
        if self.test and self.test.prompt.strip() and self.test.abilities.converses:
            text = _("The step %s has a prompt for an agent, which the test command would replace. Rename it first.")
            raise forms.ValidationError(text % self.test.name)
