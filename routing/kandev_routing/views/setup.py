"""Servers, libraries and the webhook."""

from urllib.parse import urlsplit

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from kandev.core.accounts import admins_only
from kandev.core.forms import refusals_on
from kandev_routing import libraries, seerr, servers
from kandev_routing.arr.client import Arr, ArrUnreachable
from kandev_routing.forms.setup import LibraryForm, ServerForm
from kandev_routing.models import Library, Server
from kandev_routing.views.base import operators_only, page, posted


@never_cache
@require_safe
@admins_only
def overview(request: HttpRequest) -> HttpResponse:
    url = seerr.webhook_url(request)
    return page(
        request,
        "setup",
        tab="setup",
        servers=Server.objects.all(),
        libraries=Library.objects.select_related("server"),
        webhook_url=url,
        webhook_is_local=urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1"),
        secret=seerr.webhook_secret(),
    )


@require_POST
@admins_only
def rotate_secret(request: HttpRequest) -> HttpResponse:
    seerr.rotate_secret()
    messages.success(request, _("The secret is new. Paste it into Seerr now, since the old one no longer works."))
    return redirect("routing-setup")


@require_safe
@operators_only
def health(request: HttpRequest) -> HttpResponse:
    return page(request, "health", tab="health", results=libraries.check_health())


@admins_only
def server(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    saved = _server(pk)
    form = ServerForm(posted(request), saved)
    if form.is_valid():
        with refusals_on(form):
            servers.save_server(saved, **form.cleaned_data)
            messages.success(request, _("%s is saved.") % saved)
            return redirect("routing-setup" if pk else reverse("routing-library", query={"server": saved.pk}))
    return page(request, "server", tab="setup", form=form, saved=saved)


@require_POST
@admins_only
def try_server(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    """Connect with what the form holds, and save nothing."""
    form = ServerForm(request.POST, _server(pk))
    del form.fields["name"]
    offer, problem = None, next((f"{field.label}: {field.errors[0]}" for field in form if field.errors), None)
    if not problem:
        try:
            offer = Arr(form.instance).offer()
        except ArrUnreachable as error:
            problem = str(error.message)
    return render(request, "routing/parts/connection.html", {"offer": offer, "problem": problem})


@require_POST
@admins_only
def delete_server(request: HttpRequest, pk: int) -> HttpResponse:
    servers.delete_server(_server(pk))
    messages.success(request, _("The server is deleted."))
    return redirect("routing-setup")


@admins_only
def library(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    """Choosing another server asks for this page again, with that server's own lists."""
    saved = get_object_or_404(Library, pk=pk) if pk else Library()
    form = LibraryForm(posted(request), saved, chosen=request.POST or request.GET)
    if form.is_valid():
        with refusals_on(form):
            libraries.save_library(saved, **form.cleaned_data)
            messages.success(request, _("%s is saved.") % saved)
            return redirect("routing-setup")
    return page(request, "library", tab="setup", form=form, saved=saved)


@require_POST
@admins_only
def delete_library(request: HttpRequest, pk: int) -> HttpResponse:
    libraries.delete_library(get_object_or_404(Library, pk=pk))
    messages.success(request, _("The library is deleted."))
    return redirect("routing-setup")


def _server(pk: int | None) -> Server:
    return get_object_or_404(Server, pk=pk) if pk else Server()
