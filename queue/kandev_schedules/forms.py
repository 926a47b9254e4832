from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from kandev.core.forms import LongText, clean_with
from kandev.core.stale_edits import EditForm
from kandev.core.zones import clean_zone
from kandev_schedules.cron import clean_cron
from kandev_schedules.models import MAX_CRON
from kandev_workflow.forms import BoardForm, StepChoice


class TimingForm(forms.Form):
    cron = forms.CharField(
        label=_("When"),
        max_length=MAX_CRON,
        initial="0 2 * * *",
        widget=forms.TextInput({"class": "mono", "autocomplete": "off", "autocapitalize": "none"}),
        help_text=_("A cron line: minute, hour, day, month and weekday. “0 2 * * MON-FRI” is 02:00 on weekdays."),
    )
    timezone = forms.CharField(label=_("Time zone"), max_length=64, widget=forms.TextInput({"list": "zones"}))

    def clean_cron(self) -> str:
        return clean_with(clean_cron, self.cleaned_data["cron"])

    def clean_timezone(self) -> str:
        return clean_with(clean_zone, self.cleaned_data["timezone"])


class ScheduleForm(EditForm, BoardForm, TimingForm):
    name = forms.CharField(label=_("Name"), max_length=100, widget=forms.TextInput({"autofocus": True}))
    title = forms.CharField(label=_("Title of each task"), max_length=200)
    description = LongText(5, label=_("Description"), required=False)
    step = StepChoice(label=_("Step"), empty_label=None, help_text=_("A step that has an agent starts it at once."))
    is_active = forms.BooleanField(label=_("Active"), required=False, initial=True)

    def schedule_fields(self) -> dict[str, Any]:
        fields = dict(self.cleaned_data)
        fields["step_id"] = fields.pop("step").pk
        return fields
