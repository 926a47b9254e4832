from datetime import timedelta
from typing import Any

from django import forms
from django.conf import settings
from django.contrib.auth.forms import UsernameField
from django.contrib.auth.password_validation import validate_password
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from kandev.accounts.changes import CLASSIFY
from kandev.accounts.models import Token, User
from kandev.core.secret_inputs import SecretInput
from kandev.core.stale_edits import EditForm
from kandev_tasks.models import Workspace


def new_password(**options: Any) -> forms.CharField:
    defaults: dict[str, Any] = {"label": _("Password"), "help_text": _("At least 8 characters.")}
    widget = SecretInput({"autocomplete": "new-password"})
    return forms.CharField(strip=False, validators=[validate_password], widget=widget, **defaults | options)


class AccountForm(forms.Form):
    username = UsernameField(label=_("Username"), max_length=150, widget=forms.TextInput({"autofocus": True}))
    password = new_password()

    def clean_username(self) -> str:
        name: str = self.cleaned_data["username"]
        try:
            User(username=name).full_clean(exclude=["password"])
        except forms.ValidationError as error:
            raise forms.ValidationError(error.messages) from None
        return name


class RightsForm(forms.Form):
    admin = forms.BooleanField(
        label=_("Admin"), required=False, help_text=_("Manages agents, workspaces, people and routing.")
    )
    classifies = forms.BooleanField(
        label=_("May classify media requests"),
        required=False,
        help_text=_("Files requests into libraries, under Routing."),
    )


class NewPersonForm(AccountForm, RightsForm):
    field_order = ["username", "password"]


class PersonForm(EditForm, RightsForm):
    active = forms.BooleanField(
        label=_("Active"),
        required=False,
        help_text=_("Deactivating signs the account out everywhere, and deletes its tokens."),
    )
    password = new_password(
        label=_("New password"), required=False, help_text=_("Leave empty to keep the current one.")
    )

    def __init__(self, data: Any, person: User, editor: User) -> None:
        classifies = person.user_permissions.filter(**CLASSIFY).exists()
        super().__init__(
            data, initial={"admin": person.is_superuser, "active": person.is_active, "classifies": classifies}
        )
        if person == editor:
            # Or the last admin could lock everybody out.
            self.fields["admin"].disabled = self.fields["active"].disabled = True
            del self.fields["password"]


class OwnPasswordForm(forms.Form):
    current = forms.CharField(
        label=_("Current password"), strip=False, widget=forms.PasswordInput({"autocomplete": "current-password"})
    )
    password = new_password(label=_("New password"))

    def __init__(self, data: Any, user: User) -> None:
        super().__init__(data)
        self.user = user

    def clean_current(self) -> None:
        if not self.user.check_password(self.cleaned_data["current"]):
            raise forms.ValidationError(_("This is not your current password."))


class LanguageForm(forms.Form):
    language = forms.ChoiceField(
        label=_("Language"), required=False, choices=[("", _("Same as the browser")), *settings.LANGUAGES]
    )


class TokenForm(forms.Form):
    label = forms.CharField(label=_("What is it for?"), max_length=100)
    scope = forms.ChoiceField(label=_("It may"), required=False)
    days = forms.TypedChoiceField(
        label=_("It expires"),
        choices=[
            ("", _("Never")),
            (7, _("In a week")),
            (30, _("In 30 days")),
            (90, _("In 90 days")),
            (365, _("In a year")),
        ],
        coerce=int,
        required=False,
    )

    def __init__(self, data: Any = None, *, user: User) -> None:
        super().__init__(data)
        self.workspaces = {each.pk: each for each in Workspace.objects.visible_to(user)}
        plain = [choice for choice in Token.Scope.choices if choice[0] != Token.Scope.SEND]
        sending = [(f"send:{pk}", _("Send prompts in %s") % each.name) for pk, each in self.workspaces.items()]
        self.fields["scope"].choices = plain + sending  # type: ignore[attr-defined]

    def limits(self) -> dict[str, Any]:
        scope, _colon, workspace_id = self.cleaned_data["scope"].partition(":")
        days = self.cleaned_data["days"]
        expires_at = timezone.now() + timedelta(days=days) if days else None
        return {"scope": scope, "workspace": self.workspaces.get(workspace_id), "expires_at": expires_at}
