"""Passes a request or a socket on. To the app it comes from its local address, which dev servers allow."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import aiohttp
from django.utils.translation import gettext as _
from yarl import URL

from kandev_programs.either import until_either
from kandev_programs.proxy.exchanges import COOKIE, Exchange, Headers
from kandev_programs.runs import Run

# Hop-by-hop headers. The last two would reveal the public address to the app.
OWN_HEADERS = re.compile(
    r"connection|expect|host|keep-alive|proxy-.*|sec-websocket-.*|te|trailer|transfer-encoding|upgrade"
    r"|forwarded|x-forwarded-.*",
    re.IGNORECASE,
)
# With one, a cookie would reach every task's app.
DOMAIN = re.compile(r";\s*domain\s*=[^;]*", re.IGNORECASE)
MAX_MESSAGE = 16 * 2**20


def inbound(headers: Headers, public: str, local: str) -> Iterator[tuple[str, str]]:
    yield "host", local.partition("://")[2]
    for name, value in headers:
        if name == "cookie":
            if others := [each.strip() for each in value.split(";") if not _is_own_cookie(each)]:
                yield name, "; ".join(others)
        elif name in ("origin", "referer"):
            yield name, _moved(value, re.escape(public), local)
        elif not OWN_HEADERS.fullmatch(name):
            yield name, value


def outbound(headers: Headers, public: str, port: int | None) -> Iterator[tuple[str, str]]:
    for name, value in headers:
        if name.lower() == "set-cookie":
            if not _is_own_cookie(value):
                yield name, DOMAIN.sub("", value)
        elif name.lower() == "location":
            yield name, _moved(value, rf"http://(([\w-]+\.)?localhost|127\.0\.0\.1|\[::1\]):{port}", public)
        elif not OWN_HEADERS.fullmatch(name):
            yield name, value


def _is_own_cookie(pair: str) -> bool:
    return pair.partition("=")[0].strip() == COOKIE


def _moved(url: str, origin: str, to: str) -> str:
    return re.sub(rf"^{origin}(?=[/?#]|$)", to, url)


def _client() -> aiohttp.ClientSession:
    """Make a client for one exchange. There is no pool, since connecting on loopback is cheap."""
    return aiohttp.ClientSession(
        auto_decompress=False,
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        timeout=aiohttp.ClientTimeout(sock_connect=5),
        max_field_size=2**16,
    )


def _url(exchange: Exchange, run: Run) -> URL:
    """Build the app's URL from parts, so that no target can name another host."""
    path = exchange.target.partition("?")[0]
    address = f"[{run.address}]" if ":" in run.address else run.address
    return URL.build(
        scheme="http", authority=f"{address}:{run.port}", path=path, query_string=exchange.query, encoded=True
    )


async def forward_request(exchange: Exchange, run: Run) -> None:
    # The server has limited the body's size.
    body, more = b"", True
    while more:
        message = await exchange.receive()
        body, more = body + message.get("body", b""), message.get("more_body", False)
    # The only message that can still arrive is a disconnect.
    await until_either(_relay(exchange, run, body), exchange.receive())


async def _relay(exchange: Exchange, run: Run, body: bytes) -> None:
    headers = list(inbound(exchange.headers, run.proxy_origin, run.local_origin))
    try:
        async with (
            _client() as client,
            client.request(
                exchange.method, _url(exchange, run), headers=headers, data=body or None, allow_redirects=False
            ) as response,
        ):
            given = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in response.raw_headers]
            await exchange.begin(response.status, outbound(given, run.proxy_origin, run.port))
            # This sends the headers, which a stream of events may follow only much later.
            await exchange.write(b"")
            async for data in response.content.iter_any():
                await exchange.write(data)
    except (aiohttp.ClientError, ValueError):
        await exchange.answer(502, _("The app does not answer. Its log is in the task's App tab."))
    else:
        await exchange.write(b"", is_last=True)


async def forward_socket(exchange: Exchange, run: Run) -> None:
    await exchange.receive()
    headers = list(inbound(exchange.headers, run.proxy_origin, run.local_origin))
    options: dict[str, Any] = {"protocols": exchange.scope["subprotocols"], "max_msg_size": MAX_MESSAGE}
    with contextlib.suppress(aiohttp.ClientError, ConnectionError, ValueError):
        async with _client() as client, client.ws_connect(_url(exchange, run), headers=headers, **options) as socket:
            await exchange.send({"type": "websocket.accept", "subprotocol": socket.protocol})
            await until_either(_to_app(exchange, socket), _from_app(exchange, socket))
    await exchange.abort()


async def _to_app(exchange: Exchange, socket: aiohttp.ClientWebSocketResponse) -> None:
    while (message := await exchange.receive())["type"] == "websocket.receive":
        if message.get("bytes") is None:
            await socket.send_str(message["text"])
        else:
            await socket.send_bytes(message["bytes"])


async def _from_app(exchange: Exchange, socket: aiohttp.ClientWebSocketResponse) -> None:
    kinds = {aiohttp.WSMsgType.TEXT: "text", aiohttp.WSMsgType.BINARY: "bytes"}
    while kind := kinds.get((message := await socket.receive()).type):
        await exchange.send({"type": "websocket.send", kind: message.data})
    # An app's own codes. Daphne sends none of the others.
    if 3000 <= (socket.close_code or 0) < 5000:
        await exchange.send({"type": "websocket.close", "code": socket.close_code})
