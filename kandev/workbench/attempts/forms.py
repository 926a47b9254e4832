from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from kandev_sessions.models import Session
from kandev_tasks.attempt_landings import attempts_of
from kandev_tasks.models import AgentProfile, Task
from kandev_workflow.task_start import Choice


class AttemptForm(forms.Form):
    """The agent of one more attempt. `attempts/choices.js` fills in the models and efforts that it offers."""

    template_name = "workbench/attempts/choice.html"

    agent = forms.ModelChoiceField(AgentProfile.objects.conversing(), label=_("Agent"), empty_label=None)
    model = forms.CharField(label=_("Model"), max_length=200, required=False, widget=forms.Select)
    effort = forms.CharField(label=_("Reasoning effort"), max_length=200, required=False, widget=forms.Select)

    @property
    def choice(self) -> Choice:
        return Choice(**self.cleaned_data)

    @property
    def problem(self) -> str:
        return " ".join(f"{self[name].label}: {errors[0]}" for name, errors in self.errors.items())


def try_form(task: Task, data: Any = None) -> AttemptForm:
    """Build the form of Try with…, which offers an agent that has not had a go yet."""
    tried = Session.objects.filter(task__in=attempts_of(task), role=Session.Role.AUTHOR).values("agent")
    untried = AgentProfile.objects.conversing().exclude(pk__in=tried)
    return AttemptForm(data, auto_id="try-%s", initial={"agent": untried.first})
