from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext
from django.views.decorators.http import require_POST

from kandev.core import idempotency
from kandev.core.forms import LongText, clean_with, refusals_on
from kandev_tasks.access import workspace_for
from kandev_tasks.list_parser import Item, read_list
from kandev_workflow.forms import BoardForm, StepChoice
from kandev_workflow.task_lists import create_tasks, read_sources
from kandev_workflow.task_start import starting_step


class ListForm(forms.Form):
    text = LongText(
        10,
        autofocus=True,
        strip=False,
        label=_("List"),
        help_text=_(
            "A task or an issue's address on each line, or a Markdown checklist. Indented lines describe the one above."
        ),
    )

    def clean_text(self) -> list[Item]:
        return clean_with(read_list, self.cleaned_data["text"])


class NewTasksForm(BoardForm, ListForm):
    step = StepChoice(label=_("Step"), empty_label=None, help_text=_("A step that has an agent starts it at once."))
    chained = forms.BooleanField(
        label=_("Each task waits for the one before"),
        required=False,
        help_text=_("It starts once that one is merged or, with nothing to merge, done."),
    )


def new_tasks(request: HttpRequest, workspace_id: str) -> HttpResponse:
    workspace = workspace_for(request, workspace_id)
    form = NewTasksForm(workspace, request.POST or None, initial={"step": starting_step(workspace)})
    sources = {}
    # Before the transaction, since it calls the forge.
    if form.is_valid():
        with refusals_on(form, "text"):
            sources = read_sources(workspace, form.cleaned_data["text"])

    @idempotency.once
    def act(request: HttpRequest) -> HttpResponse:
        if form.is_valid():
            with refusals_on(form):
                items, step, chained = map(form.cleaned_data.__getitem__, ("text", "step", "chained"))
                count = len(create_tasks(workspace, items, step, chained=chained, sources=sources))
                text = ngettext("%(count)d task was added.", "%(count)d tasks were added.", count)
                messages.success(request, text % {"count": count})
                if taken := len(items) - count:
                    text = ngettext(
                        "%(count)d address has a task already.", "%(count)d addresses have a task already.", taken
                    )
                    messages.info(request, text % {"count": taken})
                return redirect("board", workspace.pk)
        return render(request, "workbench/task_list/page.html", {"workspace": workspace, "form": form})

    return act(request)


@require_POST
def preview(request: HttpRequest) -> HttpResponse:
    return render(request, "workbench/task_list/preview.html", {"form": ListForm(request.POST)})
