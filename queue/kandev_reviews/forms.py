from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from kandev.core.forms import LongText
from kandev_sessions.models import Session
from kandev_tasks.models import AgentProfile, Task


class ReviewForm(forms.Form):
    agent = forms.ModelChoiceField(AgentProfile.objects.conversing(), label=_("Agent"), empty_label=None)
    prompt = LongText(3, label=_("What to look for"), required=False)

    def __init__(self, data: Any, task: Task) -> None:
        """Preselect the workspace's last reviewer, or else an agent that has not worked on the task."""
        reviewers = Session.objects.filter(task__workspace=task.workspace_id, role=Session.Role.REVIEWER)
        others = AgentProfile.objects.conversing().exclude(sessions__task=task)
        usual = reviewers.order_by("-started_at").values_list("agent", flat=True).first() or others.first()
        super().__init__(data, initial={"agent": usual}, auto_id="review-with-%s")
