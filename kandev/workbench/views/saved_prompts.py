from django.contrib import messages
from django.forms import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from kandev.core.accounts import signed_in
from kandev.core.forms import refusals_on
from kandev.core.idempotency import once
from kandev.workbench.forms.saved_prompts import SavedPromptForm
from kandev_queue.models import SavedPrompt
from kandev_queue.saved_prompts import save_prompt


def overview(request: HttpRequest) -> HttpResponse:
    prompts = SavedPrompt.objects.filter(owner=signed_in(request))
    return render(request, "workbench/settings/prompts.html", {"prompts": prompts})


@once
def edit(request: HttpRequest, prompt_id: str | None = None) -> HttpResponse:
    user = signed_in(request)
    prompt = get_object_or_404(SavedPrompt, pk=prompt_id, owner=user) if prompt_id else SavedPrompt(owner=user)
    heading = str(prompt) if prompt_id else _("Save a prompt")
    form = SavedPromptForm(request.POST or None, initial=model_to_dict(prompt))
    if form.is_valid():
        with refusals_on(form):
            save_prompt(prompt, **form.cleaned_data)
            return redirect("settings-prompts")
    return render(request, "workbench/settings/prompt.html", {"form": form, "heading": heading, "prompt_id": prompt_id})


@require_POST
def delete(request: HttpRequest, prompt_id: str) -> HttpResponse:
    prompt = get_object_or_404(SavedPrompt, pk=prompt_id, owner=signed_in(request))
    SavedPromptForm(initial=model_to_dict(prompt)).require_unchanged(request.POST)
    prompt.delete()
    messages.success(request, _("The saved prompt is deleted."))
    return redirect("settings-prompts")
