from typing import Any

from django import forms
from django.forms.models import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext_lazy as _

from kandev.core.forms import refusals_on
from kandev.core.secret_inputs import SecretInput
from kandev.core.stale_edits import EditForm
from kandev_forges.connections import MAX_ROUNDS, remove_forge, save_forge
from kandev_forges.models import Forge
from kandev_forges.repository_forges import describe_forge
from kandev_tasks.access import administered_workspace
from kandev_tasks.models import Workspace
from kandev_worktrees.repositories import save_choices, several_in

# Begins the name of each repository's field.
ADDRESS = "address:"


class ForgeForm(EditForm, forms.Form):
    kind = forms.ChoiceField(label=_("Forge"), choices=Forge.Kind.choices)
    url = forms.CharField(
        label=_("The repository's web address"),
        max_length=500,
        widget=forms.TextInput({"placeholder": "https://github.com/owner/name", "spellcheck": "false"}),
    )
    token = forms.CharField(
        label=_("Token"),
        max_length=1000,
        required=False,
        widget=SecretInput({"autocomplete": "off"}),
        help_text=_("It is tried when you save, and any permission that it lacks is named. Empty keeps the saved one."),
    )
    watch_label = forms.CharField(
        label=_("Label to watch"),
        max_length=100,
        required=False,
        help_text=_("An open issue becomes a task when a trusted person gives it this label."),
    )
    watch_step_id = forms.TypedChoiceField(label=_("Step for those tasks"), required=False, empty_value=None)
    follows_up = forms.BooleanField(
        label=_("Follow up on pull requests"),
        required=False,
        help_text=_("Failed checks and trusted people's comments go to the agent. Kandev pushes its fix, and replies."),
    )
    max_rounds = forms.IntegerField(label=_("Most rounds with no person acting"), min_value=1, max_value=MAX_ROUNDS)
    trusted_users = forms.CharField(
        label=_("Trusted users"),
        max_length=5000,
        required=False,
        widget=forms.TextInput({"spellcheck": "false"}),
        help_text=_("Whoever may write to the repository is trusted. Add the logins of others, such as a review bot."),
    )

    def __init__(self, data: Any, workspace: Workspace, forge: Forge) -> None:
        initial = model_to_dict(forge, ["kind", "url", "watch_label", "follows_up", "max_rounds"])
        initial |= {"watch_step_id": forge.watch_step_id, "trusted_users": ", ".join(forge.trusted_users)}
        several = {name: row for name, row in several_in(workspace).items() if row.is_included}
        super().__init__(data, initial=initial | {ADDRESS + name: row.forge_url for name, row in several.items()})
        for name, row in several.items():
            self.fields[ADDRESS + name] = forms.CharField(
                label=_("The web address of %s") % name,
                max_length=500,
                required=False,
                widget=forms.TextInput(
                    {"placeholder": (describe_forge(row) or {}).get("url", ""), "spellcheck": "false"}
                ),
                help_text=_("Its pull requests are opened there, with the same token. Empty follows its git remote."),
            )
        if several:
            self.fields["url"].help_text = _("Of any one of the repositories. Issues are read from this one.")
        steps = self.fields["watch_step_id"]
        assert isinstance(steps, forms.ChoiceField)
        steps.choices = [("", _("The first step with a prompt")), *workspace.steps.values_list("pk", "name")]

    def clean_trusted_users(self) -> list[str]:
        return str(self.cleaned_data["trusted_users"]).replace(",", " ").split()


def edit(request: HttpRequest, workspace_id: str) -> HttpResponse:
    workspace = administered_workspace(request, workspace_id)
    saved = Forge.objects.filter(workspace=workspace)
    if "remove" in request.POST:
        remove_forge(workspace.pk)
        return redirect("steps", workspace.pk)
    forge = saved.first()
    form = ForgeForm(request.POST or None, workspace, forge or Forge())
    if form.is_valid():
        with refusals_on(form):
            save_forge(workspace.pk, **{name: form.cleaned_data[name] for name in ForgeForm.base_fields})
            changed = {name: url for name, url in form.changes.items() if name.startswith(ADDRESS)}
            save_choices(
                workspace, [{"path": name.removeprefix(ADDRESS), "forge_url": url} for name, url in changed.items()]
            )
            return redirect("steps", workspace.pk)
    return render(request, "forges/forge.html", {"workspace": workspace, "form": form, "forge": forge})
