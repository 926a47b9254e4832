from typing import Any

from django import forms
from django.contrib.auth import get_user_model
from django.utils.translation import gettext_lazy as _

from kandev.core.secret_inputs import SecretInput
from kandev.core.stale_edits import EditForm
from kandev_notifications.message_text import LABELS
from kandev_notifications.models import MAX_URL, Target


class TargetForm(EditForm, forms.Form):
    url = forms.CharField(
        label=_("Apprise URL"),
        max_length=MAX_URL,
        widget=SecretInput({"autocomplete": "new-password"}),
        help_text=_(
            "For example ntfys://ntfy.example/topic, tgram://TOKEN/CHAT, mailtos://name:password@example.com, "
            "jsons://example.com/hook, or the webhook address that Slack or Discord gives you. It is never shown again."
        ),
    )
    user = forms.ModelChoiceField(
        get_user_model().objects.filter(is_active=True).order_by("username"),
        label=_("For"),
        empty_label=None,
        help_text=_("It is told only of what this account may open."),
    )
    name = forms.CharField(label=_("Name"), max_length=100, required=False)
    events = forms.MultipleChoiceField(
        label=_("Tell of"),
        choices=[(event.value, label) for event, label in LABELS.items()],
        widget=forms.CheckboxSelectMultiple,
        required=False,
    )
    timezone = forms.CharField(
        label=_("Time zone"), max_length=64, required=False, help_text=_("For the time at which a limit resets.")
    )

    def __init__(self, data: Any, target: Target, *, by_admin: bool) -> None:
        saved = not target._state.adding
        initial = {"user": target.user_id, "name": target.name, "events": target.wanted}
        super().__init__(data, initial=initial | {"timezone": target.timezone if saved else ""})
        if saved:
            del self.fields["user"]
            self.fields["url"].required = False
            self.fields["url"].widget.attrs["placeholder"] = _("Leave it empty to keep the saved one.")
        if not by_admin or target.kind == Target.Kind.PUSH:
            del self.fields["url"]
