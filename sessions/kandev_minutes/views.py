from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from kandev.core.accounts import admins_only
from kandev_minutes.forms import WriterForm
from kandev_minutes.models import Writer


@sensitive_post_parameters("api_key")
@admins_only
def edit_writer(request: HttpRequest) -> HttpResponse:
    saved = Writer.objects.first()
    form = WriterForm(request.POST or None, saved or Writer())
    if form.is_valid():
        Writer.objects.update_or_create(pk=1, defaults=form.cleaned_data)
        messages.success(request, _("Saved. A meeting's page now offers to write its minutes."))
        return redirect("settings-minutes")
    return render(request, "minutes/writer.html", {"form": form, "saved": bool(saved)})


@admins_only
@require_POST
def remove_writer(request: HttpRequest) -> HttpResponse:
    Writer.objects.all().delete()
    messages.success(request, _("The endpoint is removed. Minutes that were written stay."))
    return redirect("settings-minutes")
