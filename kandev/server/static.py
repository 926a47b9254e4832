"""Serves the apps' static files where they lie, compressed, with no step to collect them."""

import gzip
import mimetypes
import posixpath
from functools import cache, lru_cache
from pathlib import Path

from django.conf import settings
from django.contrib.staticfiles import finders
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.utils.cache import get_conditional_response
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import http_date

TEXT = {
    ".css": "text/css",
    ".js": "text/javascript",
    ".json": "application/json",
    ".map": "application/json",
    ".mjs": "text/javascript",
    ".svg": "image/svg+xml",
}


class StaticFilesMiddleware(MiddlewareMixin):
    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        file = request.path.startswith(settings.STATIC_URL) and _files().get(request.path)
        if not file:
            return None
        if request.method not in ("GET", "HEAD"):
            return HttpResponseNotAllowed(["GET", "HEAD"])
        status = file.stat()
        # Weak, since it stands for both encodings.
        etag = f'W/"{status.st_mtime_ns:x}-{status.st_size:x}"'
        headers = {
            "Cache-Control": f"max-age={settings.SERVESTATIC_MAX_AGE}, public",
            "ETag": etag,
            "Last-Modified": http_date(status.st_mtime),
            "Vary": "Accept-Encoding",
        }
        if file.suffix in TEXT and "gzip" in request.headers.get("Accept-Encoding", ""):
            body, headers["Content-Encoding"] = _compressed(file, etag), "gzip"
        else:
            body = file.read_bytes()
        response = HttpResponse(body, _kind(file), headers=headers | {"Content-Length": len(body)})
        return get_conditional_response(request, etag, int(status.st_mtime), response)


@cache
def _files() -> dict[str, Path]:
    """By address. Only what is listed here can be reached, and of two with one name, the first."""
    found = [entry for finder in finders.get_finders() for entry in finder.list([])]
    return {
        posixpath.join(settings.STATIC_URL, getattr(storage, "prefix", None) or "", name): Path(storage.path(name))
        for name, storage in reversed(found)
    }


@lru_cache(maxsize=500)
def _compressed(file: Path, version: str) -> bytes:
    return gzip.compress(file.read_bytes(), mtime=0)


def _kind(file: Path) -> str:
    if file.suffix in TEXT:
        return f"{TEXT[file.suffix]}; charset=utf-8"
    return mimetypes.guess_type(file)[0] or "application/octet-stream"
