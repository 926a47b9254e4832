"""One request or socket from a browser, over plain ASGI. Django's middleware would put Kandev's rules on the app."""

from collections.abc import Iterable, Mapping
from typing import Any

COOKIE = "kandev_app"

Headers = Iterable[tuple[str, str]]


class Exchange:
    def __init__(self, scope: Any, receive: Any, send: Any) -> None:
        self.scope, self.receive, self.send = scope, receive, send
        self.is_socket = scope["type"] == "websocket"
        self.method: str = scope.get("method", "GET")
        self.path: str = scope["raw_path"].decode("latin-1")
        self.query: str = scope["query_string"].decode("latin-1")
        self.headers = [(name.decode("latin-1"), value.decode(errors="replace")) for name, value in scope["headers"]]
        self.has_begun = False

    def header(self, name: str) -> str:
        return next((value for each, value in self.headers if each == name), "")

    @property
    def target(self) -> str:
        return "/" + self.path.removeprefix("/") + (f"?{self.query}" if self.query else "")

    @property
    def is_navigation(self) -> bool:
        """Check whether this may be a page load. Over plain HTTP a browser does not say, so any GET counts."""
        return not self.is_socket and self.method == "GET" and self.header("sec-fetch-dest") in ("", "document")

    def release_slot(self) -> None:
        """Release the request's concurrency slot, so that a slow app cannot block Kandev's own requests."""
        if release_slot := self.scope.get("release_slot"):
            release_slot()

    async def begin(self, status: int, headers: Headers) -> None:
        self.has_begun = True
        encoded = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
        await self.send({"type": "http.response.start", "status": status, "headers": encoded})

    async def write(self, data: bytes, *, is_last: bool = False) -> None:
        await self.send({"type": "http.response.body", "body": data, "more_body": not is_last})

    async def answer(self, status: int, text: str, headers: Mapping[str, str] | None = None) -> None:
        """Send Kandev's own response in place of the app's."""
        if self.is_socket or self.has_begun:
            await self.abort()
            return
        plain = {"content-type": "text/plain; charset=utf-8", "cache-control": "no-store"}
        await self.begin(status, {**plain, **(headers or {})}.items())
        await self.write(text.encode(), is_last=True)

    async def abort(self) -> None:
        if self.is_socket:
            await self.send({"type": "websocket.close", "code": 1000})
        # Half an answer must not look whole.
        elif abort := self.scope.get("abort"):
            abort()
