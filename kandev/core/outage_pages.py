"""Answers a request that met a full disk or a database that is away."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from kandev.core.outages import Outage


def from_script(request: HttpRequest) -> bool:
    return "HX-Request" in request.headers or "X-Requested-With" in request.headers


def outage_response(request: HttpRequest, outage: Outage) -> HttpResponse:
    if from_script(request) or request.path.startswith("/api/"):
        return JsonResponse({"error": str(outage.message), "code": outage.code}, status=outage.status)
    # Not a redirect: from here the browser's Back still has what was typed.
    return render(request, "outage.html", {"outage": outage}, status=outage.status)
