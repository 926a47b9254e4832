from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from kandev.core.forms import LongText
from kandev.core.stale_edits import EditForm
from kandev_sessions.models import Session
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile, Task
from kandev_workflow.dependencies import DELETED

OFFERED_TASKS = 30


class AgentChoiceForm(forms.Form):
    agent = forms.ModelChoiceField(AgentProfile.objects.all(), label=_("Agent"), empty_label=None)


class HandOverForm(AgentChoiceForm):
    def __init__(self, data: Any, *present: Session | None) -> None:
        """Preselect an agent that is not among those present, or Shell if there is none."""
        others = AgentProfile.objects.conversing().exclude(pk__in=[each.agent_id for each in present if each])
        super().__init__(data, initial={"agent": others.first() or SHELL}, auto_id="hand-over-%s")


class EditTaskForm(EditForm, forms.Form):
    title = forms.CharField(label=_("Title"), max_length=200)
    description = LongText(5, label=_("Description"), required=False)
    waits_for = forms.MultipleChoiceField(
        label=_("Waits for"),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text=_("Its prompts are held until these tasks are merged, or done with nothing to merge."),
    )

    def __init__(self, *args: Any, task: Task, **options: Any) -> None:
        super().__init__(*args, **options)
        others = task.workspace.tasks.filter(archived_at=None, step__is_done=False).exclude(pk=task.pk)
        # A deleted task has no id, and is listed so that it can be unticked.
        awaited = {wait.other_id or DELETED: str(wait) for wait in task.waits.select_related("other")}
        choices = awaited | dict(others.order_by("-created_at").values_list("pk", "title")[:OFFERED_TASKS])
        self.initial = {**forms.model_to_dict(task), "waits_for": list(awaited)}
        self.fields["waits_for"].choices = list(choices.items())  # type: ignore[attr-defined]
        if not choices:
            del self.fields["waits_for"]
