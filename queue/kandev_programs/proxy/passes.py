"""Who may open an app. Its host never gets Kandev's cookie, so a one-time ticket is exchanged for its own."""

import secrets
import time
from dataclasses import dataclass
from typing import TypeVar

from django.contrib import auth
from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpRequest

from kandev_tasks.models import Task

T = TypeVar("T")

TICKET_SECONDS = 60
# The most tickets, and the most passes. A browser whose pass was evicted gets another by a redirect.
MAX_KEPT = 1000


@dataclass(frozen=True)
class Pass:
    """Permission to open one task's app, while one sign-in lasts."""

    task_id: str
    user_id: int
    session_key: str

    def is_valid(self) -> bool:
        request = HttpRequest()
        request.session = SessionStore(self.session_key)
        is_signed_in = auth.get_user(request).pk == self.user_id
        return is_signed_in and Task.objects.visible_to(self.user_id).filter(pk=self.task_id).exists()


@dataclass(frozen=True)
class Ticket:
    admits: Pass
    # Where in the app the person was going.
    target: str
    expires: float


# By their secrets. Only the event loop touches these.
_tickets: dict[str, Ticket] = {}
_passes: dict[str, Pass] = {}


async def issue_ticket(admits: Pass, target: str) -> str:
    return _keep(_tickets, Ticket(admits, target, time.monotonic() + TICKET_SECONDS))


def redeem(secret: str, task_id: str) -> tuple[str, str] | None:
    """Exchange a ticket for a cookie's value and the target path. It works once, since URLs get into logs."""
    ticket = _tickets.pop(secret, None)
    if ticket is None or ticket.expires < time.monotonic() or ticket.admits.task_id != task_id:
        return None
    return _keep(_passes, ticket.admits), ticket.target


def pass_of(secret: str, task_id: str) -> Pass | None:
    found = _passes.get(secret)
    return found if found and found.task_id == task_id else None


def _keep(kept: dict[str, T], value: T) -> str:
    if len(kept) >= MAX_KEPT:
        del kept[next(iter(kept))]
    secret = secrets.token_urlsafe(32)
    kept[secret] = value
    return secret
