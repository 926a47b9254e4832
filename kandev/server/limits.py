"""How large a request's body may be. This is decided from the request's head, before the body is read."""

import re

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.backends.db import SessionStore
from django.http import parse_cookie

from kandev.accounts.tokens import token_of

MIB = 2**20
# A form's other fields and its boundaries.
FORM_OVERHEAD = MIB

UPLOADS = {
    r"POST /api/attachments": 100 * MIB,
    r"POST /api/sessions/import": 110 * MIB,
    r"PUT /api/sessions/[^/]+/tracks/[^/]+/audio": 110 * MIB,
    r"PATCH /api/sessions/[^/]+/tracks/[^/]+/audio": 16 * MIB,
    r"PATCH /api/uploads/[^/]+": 16 * MIB,
    r"POST /api/dictation": 16 * MIB,
}


def body_limit(method: str, path: str) -> int:
    stated = stated_limit(method, path)
    is_form = method == "POST" and stated > settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    return stated + FORM_OVERHEAD if is_form else stated


def stated_limit(method: str, path: str) -> int:
    """Return the route's size limit as users are told it, without a form's overhead."""
    limits = (limit for route, limit in UPLOADS.items() if re.fullmatch(route, f"{method} {path}"))
    return next(limits, settings.DATA_UPLOAD_MAX_MEMORY_SIZE)


def is_for_an_app(host: str) -> bool:
    return bool(settings.APP_URL) and host.lower().partition(".")[2] == str(settings.APP_URL).partition("://")[2]


def may_upload(authorization: str, cookie: str) -> bool:
    """Check for credentials, so that strangers cannot fill the disk. The view makes its own, full check."""
    session = SessionStore(parse_cookie(cookie).get(settings.SESSION_COOKIE_NAME))
    return bool(token_of(authorization) or session.get(SESSION_KEY))
