"""Answers Seerr as if it were Radarr or Sonarr, and adds nothing.

Seerr shows its 4K buttons only if it has a default 4K server, and then sends titles there itself. With this as its
only server it keeps the buttons, while every request still comes through the webhook.
"""

from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, JsonResponse
from django.utils.crypto import constant_time_compare, salted_hmac
from django.views.decorators.csrf import csrf_exempt

from kandev.core.errors import Refusal
from kandev.core.text import storable
from kandev_routing.models import MediaType
from kandev_routing.seerr import secret_in_force
from kandev_routing.servers import search_titles

BASE = "/api/stand-in"
# Seerr's spelling, in lower case.
READS: dict[str, Any] = {
    "system/status": {"appName": "Kandev", "version": "4.0.0"},
    "qualityprofile": [{"id": 1, "name": "Kandev"}],
    "rootfolder": [{"id": 1, "path": "/kandev", "freeSpace": 0}],
    "languageprofile": [],
    "tag": [],
    "queue": {"records": []},
    # Without an id, it says that the title has yet to be added.
    "movie/lookup": [{"tags": []}],
}
WRITES = ("movie", "series", "command", "tag")


def key_for(secret: str) -> str:
    """Derive the stand-in's API key. It is not the secret, since Seerr sends it in URLs, which proxies log."""
    return salted_hmac(BASE, "", secret=secret, algorithm="sha256").hexdigest()[:32]


def is_stand_in(service: dict[str, Any], kind: str) -> bool:
    """Check whether this server in Seerr's settings is the stand-in."""
    return str(service.get("baseUrl")).rstrip("/").endswith(f"{BASE}/{kind}")


@csrf_exempt
@login_not_required
def answer(request: HttpRequest, kind: str, route: str) -> JsonResponse:
    secret, route = secret_in_force(), route.lower()
    if not secret or not constant_time_compare(request.GET.get("apikey", ""), key_for(secret)):
        return JsonResponse({}, status=401)
    if request.method == "POST" and route in WRITES:
        return JsonResponse({"id": 1}, status=201)
    if request.method != "GET":
        return JsonResponse({}, status=405)
    if route == "series/lookup":
        return _series(storable(request.GET.get("term", ""))[:200])
    if route == "system/status":
        # Seerr offers to copy this into its form.
        return JsonResponse(READS[route] | {"urlBase": f"{BASE}/{kind}"})
    # No empty list of titles either: Seerr's scan could conclude that they were deleted.
    return JsonResponse(READS[route], safe=False) if route in READS else JsonResponse({}, status=404)


def _series(term: str) -> JsonResponse:
    if term.startswith("tvdb:"):
        return JsonResponse([{"seasons": [], "tags": []}], safe=False)
    # Seerr lets people pick a series by name when TMDB has no TVDB id for it, and that needs a real answer.
    try:
        hits = search_titles(MediaType.TV, term)
    except Refusal:
        return JsonResponse({}, status=502)
    found = [{"title": hit.title, "year": hit.year, "tvdbId": hit.tvdb_id, "overview": hit.overview} for hit in hits]
    return JsonResponse(found, safe=False)
