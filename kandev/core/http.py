"""Every call to another server: no redirect, no retry, a capped body, and one deadline for the whole call.

It needs no settings, since the commands that call a server use it too.
"""

import asyncio
import contextlib
import os
import socket
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit
from urllib.request import getproxies, proxy_bypass

# A name's look-up and the TLS handshake included.
CONNECT_SECONDS = 10


class NoAnswer(Exception):
    """No whole answer came, though the server may have acted. The cause's text is dropped, since it may hold a key."""


class TooSlow(NoAnswer):
    pass


class TooLong(NoAnswer):
    pass


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    params: Mapping[str, Any] = field(default_factory=dict)
    json: Any = None
    data: bytes | None = None
    # Through the proxy that the environment names, if any.
    use_proxy: bool = True
    # Is given each IP address that is about to be dialled, and raises to refuse it.
    check_address: Callable[[str], None] | None = None
    # Makes the socket of an address family, for a server in a sandbox's network.
    open_socket: Callable[[int], socket.socket] = socket.socket
    # Files of certificates to trust, besides the usual ones.
    certificates: tuple[str, ...] = ()


@dataclass(frozen=True)
class Response:
    status: int
    # By their names in any case.
    headers: Mapping[str, str]
    body: bytes
    # Its Link header names a next page.
    has_next: bool


def call(request: Request, *, seconds: float, max_bytes: int, sink: Callable[[bytes], Any] | None = None) -> Response:
    """Send the request as `fetch` does, from a thread with no event loop."""
    # asyncio.run would wait past the deadline for a name server that hangs.
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        return loop.run_until_complete(fetch(request, seconds=seconds, max_bytes=max_bytes, sink=sink))


async def fetch(
    request: Request, *, seconds: float, max_bytes: int, sink: Callable[[bytes], Any] | None = None
) -> Response:
    """Return the answer, whatever its status. With `sink`, the body goes there piece by piece and is not kept."""
    import aiohttp

    def open_socket(found: Any) -> socket.socket:
        family, *_others, address = found
        if request.check_address:
            request.check_address(address[0])
        return request.open_socket(family)

    async def without_retry(sent: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        # aiohttp would send a GET or a PUT again after such an error.
        try:
            return await send(sent)
        except aiohttp.ClientError as error:
            raise NoAnswer(type(error).__name__) from None

    query = urlencode({name: value for name, value in request.params.items() if value is not None}, doseq=True)
    body = bytearray()
    try:
        async with (
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=_trusted(request), socket_factory=open_socket),
                timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
                middlewares=[without_retry],
            ) as session,
            asyncio.timeout(seconds),
            session.request(
                request.method,
                f"{request.url}?{query}" if query else request.url,
                headers=request.headers,
                json=request.json,
                data=request.data,
                proxy=_proxy_for(request.url) if request.use_proxy else None,
                allow_redirects=False,
            ) as response,
        ):
            async for piece in response.content.iter_chunked(2**16):
                if (max_bytes := max_bytes - len(piece)) < 0:
                    raise TooLong
                (sink or body.extend)(piece)
            return Response(response.status, response.headers, bytes(body), "next" in response.links)
    except TimeoutError:
        raise TooSlow from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise NoAnswer(type(error).__name__) from None


def _proxy_for(url: str) -> str | None:
    # aiohttp's own `trust_env` would also send the passwords in ~/.netrc.
    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _trusted(request: Request) -> ssl.SSLContext | bool:
    if urlsplit(request.url).scheme != "https":
        return True
    return _context(os.environ.get("REQUESTS_CA_BUNDLE"), os.environ.get("SSL_CERT_FILE"), *request.certificates)


@cache
def _context(*own: str | None) -> ssl.SSLContext:
    """Trust the system's certificates, certifi's, since Python on macOS finds none, and the admin's own."""
    import certifi

    context = ssl.create_default_context()
    for path in filter(None, [certifi.where(), *own]):
        context.load_verify_locations(**{"capath" if Path(path).is_dir() else "cafile": path})
    return context
