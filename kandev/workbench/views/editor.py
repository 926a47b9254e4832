from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from kandev.workbench.editors import HOST, HOST_COOKIE, ssh_host
from kandev.workbench.forms.fields import CODE
from kandev.workbench.views.tasks import form_page
from kandev_tasks.access import task_for


class HostForm(forms.Form):
    host = forms.RegexField(
        HOST,
        label=_("SSH host"),
        required=False,
        strip=True,
        max_length=255,
        widget=forms.TextInput(CODE | {"autofocus": True, "placeholder": "user@host"}),
        help_text=_("What you type after ssh to reach the server. Empty opens folders on this computer."),
        error_messages={"invalid": _("Give a host, user@host, user@host:port, or a name from your SSH config.")},
    )


def choose_host(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    form = HostForm(request.POST or None, initial={"host": ssh_host(request)})
    if not form.is_valid():
        return form_page(request, form, str(_("Open over SSH")), str(_("Save")), f"/tasks/{task.pk}")
    response = redirect("task", task.pk)
    host = form.cleaned_data["host"]
    response.set_signed_cookie(HOST_COOKIE, host, max_age=365 * 24 * 3600, httponly=True, samesite="Lax")
    return response
