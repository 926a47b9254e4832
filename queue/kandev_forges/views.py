from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext_lazy as _

from kandev.core.forms import refusals_on
from kandev.core.secret_inputs import SecretInput
from kandev.core.stale_edits import EditForm
from kandev_forges.connections import save_forge
from kandev_forges.models import Forge
from kandev_tasks.access import administered_workspace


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
        help_text=_("It must be able to write pull requests, and read checks and issues. Empty keeps the saved one."),
    )


def edit(request: HttpRequest, workspace_id: str) -> HttpResponse:
    workspace = administered_workspace(request, workspace_id)
    saved = Forge.objects.filter(workspace=workspace)
    if "remove" in request.POST:
        saved.delete()
        return redirect("steps", workspace.pk)
    form = ForgeForm(request.POST or None, initial=dict(saved.values("kind", "url").first() or {}))
    if form.is_valid():
        with refusals_on(form):
            save_forge(workspace.pk, **form.cleaned_data)
            return redirect("steps", workspace.pk)
    return render(request, "forges/forge.html", {"workspace": workspace, "form": form})
