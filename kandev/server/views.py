"""Answers that belong to no app."""

import sys

from csp.decorators import csp_update
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError, connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.views import defaults
from django.views.decorators.http import require_POST

from kandev.core.accounts import admins_only
from kandev.core.errors import InternalError, NotFound, Refusal
from kandev.core.outage_pages import outage_response
from kandev.core.outages import disk_is_full, log_outage, outage_behind
from kandev.server.takeover import resume


@login_not_required
def healthz(request: HttpRequest) -> HttpResponse:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except DatabaseError:
        return JsonResponse({"error": "The database does not answer.", "code": "UNAVAILABLE"}, status=503)
    # Still 200, or a proxy would take away the pages and with them Stop.
    return JsonResponse({"status": "disk_full" if disk_is_full() else "ok"})


# These two check credentials themselves, as the API does. Their library is imported late, for a quicker start.


@login_not_required
def api_schema(request: HttpRequest) -> HttpResponse:
    from drf_spectacular.views import SpectacularAPIView

    return SpectacularAPIView.as_view()(request)


# Swagger UI styles itself inline and draws its icons from data: URLs.
@csp_update({"style-src": ["'self'", "'unsafe-inline'"], "img-src": ["'self'", "data:"]})
@login_not_required
def api_docs(request: HttpRequest) -> HttpResponse:
    from drf_spectacular.views import SpectacularSwaggerSplitView

    return SpectacularSwaggerSplitView.as_view()(request)


@admins_only
@require_POST
def resume_copy(request: HttpRequest) -> HttpResponse:
    resume()
    text = _("Background work has resumed. Paused queues and schedules stay off until you turn each on.")
    messages.success(request, text)
    return redirect("/")


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    # Django calls it a bad request when it cannot save the session.
    if outage := log_outage(exception):
        return outage_response(request, outage)
    text = _(
        "The request is malformed or too large, or its host is unknown. To serve another host, set KANDEV_PUBLIC_URL."
    )
    return JsonResponse({"error": text, "code": Refusal.code}, status=400)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"error": NotFound.message, "code": NotFound.code}, status=404)
    return defaults.page_not_found(request, exception)


def server_error(request: HttpRequest) -> HttpResponse:
    if outage := outage_behind(sys.exception()):
        return outage_response(request, outage)
    if request.path.startswith("/api/"):
        return JsonResponse({"error": InternalError.message, "code": InternalError.code}, status=500)
    return defaults.server_error(request)
