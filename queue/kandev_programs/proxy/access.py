"""Admits a request or a socket to an app, and ends it when the sign-in or the membership does."""

import contextlib
from typing import Any
from urllib.parse import parse_qs, urlencode

from django.conf import settings
from django.db import DatabaseError
from django.http import parse_cookie
from django.urls import reverse
from django.utils.translation import gettext as _

from kandev.core.database import ahead_of_writes
from kandev.core.errors import Refusal
from kandev.core.wakeups import account_topic, listening
from kandev_programs.either import until_either
from kandev_programs.programs import RECHECK_SECONDS
from kandev_programs.proxy import passes
from kandev_programs.proxy.exchanges import COOKIE, Exchange
from kandev_programs.proxy.forwarder import forward_request, forward_socket
from kandev_programs.runs import ENTRANCE, Run, run_named


async def serve(scope: Any, receive: Any, send: Any) -> None:
    exchange = Exchange(scope, receive, send)
    try:
        run = run_named(exchange.header("host").partition(".")[0].lower())
        if exchange.path == ENTRANCE:
            await _enter(exchange, run)
        elif admitted := await _admit(exchange, run):
            await _forward(exchange, run, admitted)
    except Refusal as refusal:
        await exchange.answer(refusal.status, str(refusal.message))
    except DatabaseError:
        await exchange.answer(503, _("The database does not answer."))


async def _enter(exchange: Exchange, run: Run) -> None:
    [ticket, *_rest] = parse_qs(exchange.query).get("ticket", [""])
    if not (redeemed := passes.redeem(ticket, run.task_id)):
        await exchange.answer(403, _("Open this app from its task in Kandev."))
        return
    secret, target = redeemed
    cookie = f"{COOKIE}={secret}; Path=/; HttpOnly; SameSite=Lax" + "; Secure" * run.proxy_origin.startswith("https:")
    await exchange.answer(302, "", {"location": run.proxy_origin + target, "set-cookie": cookie})


async def _admit(exchange: Exchange, run: Run) -> passes.Pass | None:
    """Return the request's valid pass. Without one, send a redirect or a refusal and return None."""
    # The tasks' hosts are one site, so a browser sends the cookie from another task's app too.
    site = exchange.header("sec-fetch-site")
    is_own = site == "same-origin" or exchange.header("origin") in ("", run.proxy_origin)
    is_own &= site != "same-site" or exchange.is_navigation
    found = passes.pass_of(parse_cookie(exchange.header("cookie")).get(COOKIE, ""), run.task_id)
    if is_own and found and await ahead_of_writes(found.is_valid):
        return found
    if is_own and exchange.is_navigation:
        door = f"{settings.PUBLIC_URL}{reverse('app-ticket', args=[run.name])}?{urlencode({'to': exchange.target})}"
        await exchange.answer(302, "", {"location": door})
    else:
        await exchange.answer(403, _("Open this app from its task in Kandev."))
    return None


async def _forward(exchange: Exchange, run: Run, admitted: passes.Pass) -> None:
    exchange.release_slot()
    if not run.address:
        await run.refresh_address()
    if not run.address:
        await exchange.answer(503, _("The app does not answer. Its log is in the task's App tab."))
        return
    forward = forward_socket if exchange.is_socket else forward_request
    if not await until_either(forward(exchange, run), _until_revoked(admitted)):
        await exchange.abort()


async def _until_revoked(admitted: passes.Pass) -> None:
    """Wait until the pass is revoked. Only sockets and streams last until the first check."""
    with listening(account_topic(admitted.user_id)) as listener:
        while True:
            await listener.wait(RECHECK_SECONDS)
            with contextlib.suppress(DatabaseError):
                if not await ahead_of_writes(admitted.is_valid):
                    return
