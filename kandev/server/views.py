"""Answers that belong to no app."""

from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError, connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.translation import gettext as _
from django.views import defaults

from kandev.core.errors import InternalError, NotFound, Refusal


@login_not_required
def healthz(request: HttpRequest) -> HttpResponse:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except DatabaseError:
        return JsonResponse({"error": "The database does not answer.", "code": "UNAVAILABLE"}, status=503)
    return JsonResponse({"status": "ok"})


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    text = _(
        "The request is malformed or too large, or its host is unknown. To serve another host, set KANDEV_PUBLIC_URL."
    )
    return JsonResponse({"error": text, "code": Refusal.code}, status=400)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"error": NotFound.message, "code": NotFound.code}, status=404)
    return defaults.page_not_found(request, exception)


def server_error(request: HttpRequest) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"error": InternalError.message, "code": InternalError.code}, status=500)
    return defaults.server_error(request)
