"""Servers, libraries and Seerr."""

from urllib.parse import urlsplit

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from kandev.core.accounts import admins_only
from kandev.core.encrypted import WrongKey
from kandev.core.forms import refusals_on
from kandev.core.idempotency import once
from kandev_routing import libraries, seerr, seerr_connection, servers, stand_in
from kandev_routing.arr.client import Arr, ArrUnreachable
from kandev_routing.forms.setup import LibraryForm, SeerrForm, ServerForm
from kandev_routing.models import Library, SeerrConnection, Server
from kandev_routing.views.base import first_problem, operators_only, page, posted


@never_cache
@require_safe
@admins_only
def overview(request: HttpRequest) -> HttpResponse:
    url, secret = seerr.webhook_url(request), ""
    try:
        secret = seerr.get_or_create_secret()
    except WrongKey as refusal:
        # The page must still open, since it has the button that replaces the secret.
        messages.error(request, str(refusal.message))
    address = urlsplit(url)
    return page(
        request,
        "setup",
        tab="setup",
        servers=Server.objects.all(),
        libraries=Library.objects.select_related("server"),
        webhook_url=url,
        webhook_is_local=address.hostname in ("localhost", "127.0.0.1", "::1"),
        secret=secret,
        address=address,
        stand_in_base=stand_in.BASE,
        stand_in_key=secret and stand_in.key_for(secret),
        connection=SeerrConnection.objects.first(),
    )


@require_POST
@admins_only
@once
def rotate_secret(request: HttpRequest) -> HttpResponse:
    seerr.rotate_secret()
    messages.success(request, _("The secret and the stand-in's key are new. Paste them into Seerr now."))
    return redirect("routing-setup")


@require_safe
@operators_only
def health(request: HttpRequest) -> HttpResponse:
    connected = SeerrConnection.objects.first()
    problems = connected and seerr_connection.check_seerr(connected)
    return page(request, "health", tab="health", results=libraries.check_health(), seerr=connected, problems=problems)


@admins_only
def connection(request: HttpRequest) -> HttpResponse:
    saved = SeerrConnection.objects.first() or SeerrConnection()
    form = SeerrForm(posted(request), saved)
    if form.is_valid():
        with refusals_on(form):
            seerr_connection.save_connection(**form.cleaned_data)
            messages.success(request, _("%s is saved.") % "Seerr")
            return redirect("routing-health")
    return page(request, "seerr", tab="setup", form=form, saved=saved)


@require_POST
@admins_only
@once
def delete_connection(request: HttpRequest) -> HttpResponse:
    seerr_connection.delete_connection()
    messages.success(request, _("Seerr is disconnected."))
    return redirect("routing-setup")


@admins_only
@once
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
    offer, problem = None, first_problem(form)
    if not problem:
        try:
            offer = Arr(form.instance).offer()
        except ArrUnreachable as error:
            problem = str(error.message)
    return render(request, "routing/parts/connection.html", {"offer": offer, "problem": problem})


@require_POST
@admins_only
@once
def delete_server(request: HttpRequest, pk: int) -> HttpResponse:
    servers.delete_server(_server(pk))
    messages.success(request, _("The server is deleted."))
    return redirect("routing-setup")


@admins_only
def library(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    """Add or edit a library. Choosing another server reloads the form with that server's lists."""
    saved = get_object_or_404(Library, pk=pk) if pk else Library()
    form = LibraryForm(posted(request), saved, chosen=request.POST or request.GET)

    # The server is asked first, since `once` holds a transaction.
    @once
    def store(request: HttpRequest, changed: set[str]) -> HttpResponse:
        libraries.store_library(saved, changed)
        messages.success(request, _("%s is saved.") % saved)
        return redirect("routing-setup")

    if form.is_valid():
        with refusals_on(form):
            return store(request, changed=libraries.prepare_library(saved, **form.cleaned_data))
    return page(request, "library", tab="setup", form=form, saved=saved)


@require_POST
@admins_only
@once
def delete_library(request: HttpRequest, pk: int) -> HttpResponse:
    libraries.delete_library(get_object_or_404(Library, pk=pk))
    messages.success(request, _("The library is deleted."))
    return redirect("routing-setup")


def _server(pk: int | None) -> Server:
    return get_object_or_404(Server, pk=pk) if pk else Server()
