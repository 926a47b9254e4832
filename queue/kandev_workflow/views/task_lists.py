from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext
from django.views.decorators.http import require_POST

from kandev.core import idempotency
from kandev.core.errors import Invalid
from kandev.core.forms import LongText, refusals_on
from kandev_tasks.access import workspace_for
from kandev_workflow.forms import BoardForm, StepChoice
from kandev_workflow.task_lists import Item, create_tasks, read_list
from kandev_workflow.task_start import starting_step


class ListForm(forms.Form):
    text = LongText(
        10,
        autofocus=True,
        strip=False,
        label=_("List"),
        help_text=_("One task on each line, or a Markdown checklist. Indented lines describe the task above them."),
    )

    def clean_text(self) -> list[Item]:
        try:
            return read_list(self.cleaned_data["text"])
        except Invalid as refusal:
            raise forms.ValidationError(str(refusal.message)) from None


class NewTasksForm(BoardForm, ListForm):
    step = StepChoice(label=_("Step"), empty_label=None, help_text=_("A step that has an agent starts it at once."))
    chained = forms.BooleanField(
        label=_("Each task waits for the one before"),
        required=False,
        help_text=_("It starts once that one is merged or, with nothing to merge, done."),
    )


@idempotency.once
def new_tasks(request: HttpRequest, workspace_id: str) -> HttpResponse:
    workspace = workspace_for(request, workspace_id)
    form = NewTasksForm(workspace, request.POST or None, initial={"step": starting_step(workspace)})
    if form.is_valid():
        with refusals_on(form):
            typed = form.cleaned_data
            count = len(create_tasks(workspace, typed["text"], typed["step"], chained=typed["chained"]))
            text = ngettext("%(count)d task was added.", "%(count)d tasks were added.", count)
            messages.success(request, text % {"count": count})
            return redirect("board", workspace.pk)
    return render(request, "workflow/task_list/page.html", {"workspace": workspace, "form": form})


@require_POST
def preview(request: HttpRequest) -> HttpResponse:
    return render(request, "workflow/task_list/preview.html", {"form": ListForm(request.POST)})
