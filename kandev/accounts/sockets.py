"""Authenticates a WebSocket by token or cookie, and closes it when those are no longer valid."""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from django.conf import settings
from django.contrib import auth
from django.contrib.sessions.backends.db import SessionStore
from django.db import DatabaseError
from django.http import HttpRequest, parse_cookie
from django.http.request import split_domain_port
from django.utils import timezone

from kandev.accounts.models import Token, User
from kandev.accounts.scopes import check_action
from kandev.accounts.tokens import record_use, token_of
from kandev.core.api import iso
from kandev.core.database import ahead_of_writes, in_database
from kandev.core.wakeups import account_topic, listening
from kandev_tasks.models import Workspace

RECHECK_SECONDS = 30
SIGNED_OUT = 4401

Application = Callable[[Any, Any, Any], Awaitable[Any]]


@dataclass(frozen=True)
class Access:
    user: User
    workspace_ids: set[str]
    token: Token | None = None


@dataclass(frozen=True)
class SignIn:
    """A socket's credentials, for what outlives the socket but must end with them."""

    headers: tuple[tuple[str, str], ...] = field(repr=False)

    @classmethod
    def of(cls, headers: dict[str, str]) -> Self:
        return cls(tuple((name, headers.get(name, "")) for name in ("authorization", "cookie", "host", "origin")))

    def holds(self) -> bool:
        return _check(dict(self.headers)) is not None


class SignedInSockets:
    def __init__(self, inner: Application, others: Mapping[str, Application]) -> None:
        """Serve /ws with `inner`, and each other path with its entry in `others`."""
        self.inner, self.others = inner, others

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        inner = self.inner if scope["path"] == "/ws" else self.others.get(scope["path"])
        if inner and (access := await ahead_of_writes(_check, headers)):
            check = partial(check_action, access.token) if access.token and access.token.scope else None
            known = {"user": access.user, "check_action": check, "sign_in": SignIn.of(headers)}
            serving = asyncio.ensure_future(inner(scope | known, receive, send))
            watching = asyncio.create_task(_until_revoked(headers, access, send))
            try:
                await asyncio.wait([serving, watching], return_when=asyncio.FIRST_COMPLETED)
            finally:
                watching.cancel()
                serving.cancel()
            if serving.done():
                serving.result()
                return
        await send({"type": "websocket.close", "code": SIGNED_OUT})


async def _until_revoked(headers: dict[str, str], access: Access, send: Any) -> None:
    with listening(account_topic(access.user.pk)) as listener:
        # Checking before the first wait covers a sign-out during the handshake.
        while True:
            with contextlib.suppress(DatabaseError):
                if not (renewed := await ahead_of_writes(_recheck, headers, access)):
                    return
                # For pages alone. A script is told only of what it has subscribed to.
                for joined in () if access.token else renewed.workspace_ids - access.workspace_ids:
                    await send({"type": "websocket.send", "text": _joined(joined)})
                access = renewed
            if access.token:
                await in_database(record_use, access.token)
            await listener.wait(RECHECK_SECONDS)


def _joined(workspace_id: str) -> str:
    frame = {"type": "notification", "action": "workspace.joined", "payload": {"workspace_id": workspace_id}}
    return json.dumps(frame | {"timestamp": iso(timezone.now())})


def _recheck(headers: dict[str, str], before: Access) -> Access | None:
    now = _check(headers)
    lost = now and before.workspace_ids - now.workspace_ids
    # A workspace that was deleted is no loss of membership.
    return None if lost and Workspace.objects.filter(pk__in=lost).exists() else now


def _check(headers: dict[str, str]) -> Access | None:
    authorization = headers.get("authorization", "")
    if authorization.lower().startswith("bearer "):
        token = token_of(authorization)
        user = token.user if token else None
    else:
        token, user = None, _by_cookie(headers)
    return Access(user, set(Workspace.objects.visible_to(user).values_list("pk", flat=True)), token) if user else None


def _by_cookie(headers: dict[str, str]) -> User | None:
    # A browser sends the cookie from any page on this host, whatever its port.
    host = headers.get("host", "")
    own_origins = [settings.PUBLIC_URL] if settings.PUBLIC_URL else []
    if split_domain_port(host)[0] in settings.LOOPBACK_HOSTS:
        own_origins.append(f"http://{host}")
    if headers.get("origin") not in own_origins:
        return None
    request = HttpRequest()
    request.session = SessionStore(parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME))
    user = auth.get_user(request)
    return user if isinstance(user, User) else None
