from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.templatetags.static import static
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST
from django_htmx.http import trigger_client_event
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.authentication import SessionAuthentication
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.accounts import admins_only, signed_in
from kandev.core.api import Flag, Text, Whole, validated
from kandev.core.errors import Refusal
from kandev.core.forms import refusals_on
from kandev.core.idempotency import once
from kandev.core.zones import find_zone
from kandev_notifications import away_summary, presence, push, targets
from kandev_notifications.forms import TargetForm
from kandev_notifications.message_text import LABELS
from kandev_notifications.models import MAX_URL, Target


def _target(request: HttpRequest, target_id: str) -> Target:
    return get_object_or_404(Target.objects.visible_to(signed_in(request)), pk=target_id)


@never_cache
def overview(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    found = list(Target.objects.visible_to(user).select_related("user"))
    context = {
        "targets": sorted(found, key=lambda each: each.user != user),
        "event_count": len(LABELS),
        "push_key": push.public_key(),
    }
    return render(request, "notifications/overview.html", context)


@admins_only
@once
def add(request: HttpRequest) -> HttpResponse:
    form = TargetForm(request.POST or None, Target(user=signed_in(request)), by_admin=True)
    if form.is_valid():
        with refusals_on(form):
            targets.add_url(**form.cleaned_data | targets.origin_and_language(request))
            messages.success(request, _("Saved. Press Test to see whether a message arrives."))
            return redirect("settings-notifications")
    return render(request, "notifications/edit.html", {"form": form, "heading": _("Add a service")})


def edit(request: HttpRequest, target_id: str) -> HttpResponse:
    target = _target(request, target_id)
    form = TargetForm(request.POST or None, target, by_admin=signed_in(request).is_superuser)
    if form.is_valid():
        with refusals_on(form):
            targets.change(target, **form.changes)
            return redirect("settings-notifications")
    return render(request, "notifications/edit.html", {"form": form, "heading": target.name, "target": target})


@require_POST
def remove(request: HttpRequest, target_id: str) -> HttpResponse:
    targets.remove(_target(request, target_id))
    return redirect("settings-notifications")


def while_away(request: HttpRequest) -> HttpResponse:
    return render(request, "notifications/away.html")


class ReadForm(forms.Form):
    until = forms.DateTimeField()


@require_POST
def mark_read(request: HttpRequest) -> HttpResponse:
    form = ReadForm(request.POST)
    if not form.is_valid():
        raise Refusal
    away_summary.mark_read(signed_in(request), form.cleaned_data["until"])
    return trigger_client_event(HttpResponse(status=204), "summary-read")


class Subscription(serializers.Serializer[Any]):
    endpoint = Text(max_length=MAX_URL)
    p256dh = Text(max_length=200)
    auth = Text(max_length=200)
    name = Text(max_length=100)
    timezone = Text(max_length=64, default="UTC")
    replaces = Text(max_length=64, allow_null=True, default=None)

    def validate_timezone(self, name: str) -> str:
        # The browser supplied it, so an error would leave the person nothing to correct.
        return find_zone(name) or "UTC"


class Glance(serializers.Serializer[Any]):
    tab = Text(max_length=64)
    task_id = Text(max_length=64)
    is_looking = Flag()
    # Since the person last touched the page.
    idle_ms = Whole(min_value=0, max_value=10**12)


@extend_schema(exclude=True)
class BrowserView(APIView):
    authentication_classes = [SessionAuthentication]

    def post(self, request: Request) -> Response:
        fields = validated(Subscription, request.data) | targets.origin_and_language(request)
        target = targets.add_browser(signed_in(request), **fields)
        request.session[targets.BROWSER] = target.pk
        return Response({"id": target.pk})


@extend_schema(exclude=True)
class LookView(APIView):
    authentication_classes = [SessionAuthentication]

    def post(self, request: Request) -> Response:
        glance = validated(Glance, request.data)
        user = signed_in(request)
        presence.mark_seen(user, glance["task_id"], timezone.now() - timedelta(milliseconds=glance["idle_ms"]))
        if glance["is_looking"]:
            presence.record_presence(user, glance["tab"], glance["task_id"])
        else:
            presence.clear_presence(user, glance["tab"])
        return Response(status=204)


@login_not_required
def manifest(request: HttpRequest) -> HttpResponse:
    icons = [
        {"src": static(f"notifications/icon-{size}.png"), "sizes": f"{size}x{size}", "purpose": "any maskable"}
        for size in (192, 512)
    ]
    described = {"name": "Kandev", "start_url": "/", "display": "standalone", "theme_color": "#0d6b5c", "icons": icons}
    return JsonResponse(described, content_type="application/manifest+json")


@login_not_required
def service_worker(request: HttpRequest) -> HttpResponse:
    """Serve the service worker from the root, because its scope is the folder that it is served from."""
    return render(request, "notifications/service-worker.js", content_type="text/javascript")
