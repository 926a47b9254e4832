"""HTTP calls to a forge: conditional, and with a back-off. The token goes to the forge's API and nowhere else."""

import hashlib
import json
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, Self
from urllib.parse import urljoin

from django.utils import timezone

from kandev.core import http
from kandev.core.database import release_connection
from kandev.core.errors import Conflict
from kandev.core.text import storable, storable_json
from kandev.core.wakeups import announce
from kandev_forges import answer_cache, sentences
from kandev_forges.models import Forge
from kandev_tasks.workspaces import workspace_topic

Trouble = Forge.Trouble

SECONDS = 20
MAX_BODY = 8 * 2**20
MAX_LOG, LOG_END = 256 * 2**20, 2**18
MAX_PAGES = 40
PAGE = 100
# It doubles with each failure in a row.
FIRST_WAIT, LONGEST_WAIT, LONGEST_LIMIT = 60, 900, 3600


class ForgeRefused(Conflict):
    """The forge did nothing: it said no, or was not asked."""

    code = "forge_refused"


class ForgeDenied(ForgeRefused):
    """The token may not do this, or there is no such thing."""

    answered = 404


class ForgeUnreachable(Conflict):
    """The forge gave no usable answer, and may still have acted."""

    code = "forge_unreachable"


def unreadable(forge: Forge) -> ForgeUnreachable:
    return ForgeUnreachable(sentences.UNREADABLE % forge.url)


@dataclass(frozen=True)
class Caller:
    forge: Forge
    root: str
    # A person is waiting for the answer.
    pressed: bool
    headers: Mapping[str, str] = field(default_factory=dict)

    def at(self, root: str) -> Self:
        return replace(self, root=root)

    def get(self, path: str, **query: Any) -> Any:
        return self._get(path, query)[0]

    def get_if_allowed(self, path: str, **query: Any) -> Any:
        """Get it, or None if it does not exist or the token may not see it."""
        try:
            return self.get(path, **query)
        except ForgeDenied:
            return None

    def get_if_exists(self, path: str, **query: Any) -> Any:
        """Get it, or None if it does not exist. Raise `ForgeDenied` if the token may not see it."""
        try:
            return self.get(path, **query)
        except ForgeDenied as denied:
            if denied.answered != 404:
                raise
            return None

    def post(self, path: str, **body: Any) -> Any:
        return self.write("POST", path, **body)

    def write(self, method: str, path: str, **body: Any) -> Any:
        return self._parsed(self._checked(self._send(method, path, json=body)).body)

    def every(self, path: str, key: str = "", *, is_linked: bool = True, **query: Any) -> Iterator[Any]:
        """Yield each page's items. `key` names the list in an object. A route without links is read until it is dry."""
        for page in range(1, MAX_PAGES + 1):
            size = {"limit": 50} if self.forge.kind == Forge.Kind.GITEA else {"per_page": PAGE}
            body, has_next = self._get(path, {"page": page} | size | query)
            items = (body[key] if key else body) or []
            yield from items
            # A full page that has not changed may have a new one after it.
            if not (has_next or len(items) >= PAGE or (items and not is_linked)):
                return
        # To leave out the rest might hide a failure.
        raise ForgeRefused(sentences.LIST_TOO_LONG % self.forge.url)

    def allows(self, method: str, path: str, **options: Any) -> bool:
        """Tell whether the token may make this call. Forges check that before they look at what is asked."""
        return self._send(method, path, **options).status != 403

    def end_of(self, path: str) -> str:
        """Return the end of a long text, or nothing if the forge does not have it."""
        end = bytearray()

        def keep_end(piece: bytes) -> None:
            end.extend(piece)
            del end[:-LOG_END]

        release_connection()
        request = self._request("GET", path)
        try:
            response = http.call(request, seconds=SECONDS, max_bytes=MAX_LOG, sink=keep_end)
            self._update_back_off(replace(response, body=bytes(end)))
            if 300 <= response.status < 400:
                end.clear()
                # It is signed, and on another host, which must not get the token.
                elsewhere = http.Request("GET", urljoin(request.url, response.headers.get("Location", "")))
                response = http.call(elsewhere, seconds=SECONDS, max_bytes=MAX_LOG, sink=keep_end)
        except http.NoAnswer:
            return ""
        return storable(end.decode(errors="replace")) if response.status == 200 else ""

    def remember(self, name: str, value: Any) -> None:
        answer_cache.keep(self._key(name), json.dumps(value).encode())

    def recall(self, name: str, seconds: float) -> Any:
        """Return what was remembered within so many seconds, or None. For a person, the forge is asked again."""
        found = None if self.pressed else answer_cache.kept(self._key(name), seconds)
        return json.loads(found) if found else None

    def _key(self, name: str) -> str:
        return hashlib.sha256(json.dumps([self.forge.token, self.root, name]).encode()).hexdigest()

    def _get(self, path: str, query: dict[str, Any]) -> tuple[Any, bool]:
        key = self._key(f"GET {path} {query}")
        about, _newline, body = (answer_cache.kept(key, math.inf) or b'["", false]').partition(b"\n")
        tag, has_next = json.loads(about)
        response = self._send("GET", path, {"If-None-Match": tag} if tag else {}, params=query)
        if not (tag and response.status == 304):
            body, has_next = self._checked(response).body, response.has_next
            if tag := response.headers.get("ETag"):
                answer_cache.keep(key, json.dumps([tag, has_next]).encode() + b"\n" + body)
        return self._parsed(body), has_next

    def _parsed(self, body: bytes) -> Any:
        try:
            return storable_json(json.loads(body))
        except (ValueError, RecursionError):
            raise unreadable(self.forge) from None

    def _request(self, method: str, path: str, headers: Mapping[str, str] = {}, **options: Any) -> http.Request:
        forge = self.forge
        if forge.is_backing_off and (forge.trouble == Trouble.LIMIT or not self.pressed):
            raise ForgeRefused(forge.problem)
        headers = {"Authorization": f"Bearer {forge.token}", **self.headers, **headers}
        return http.Request(method, self.root + path, headers, **options)

    def _send(self, method: str, path: str, headers: Mapping[str, str] = {}, **options: Any) -> http.Response:
        request = self._request(method, path, headers, **options)
        release_connection()
        try:
            response = http.call(request, seconds=SECONDS, max_bytes=MAX_BODY)
        except http.TooLong:
            raise unreadable(self.forge) from None
        except http.NoAnswer:
            raise self._back_off_if_away() from None
        self._update_back_off(response)
        if response.status >= 500:
            raise unreadable(self.forge)
        return response

    def _update_back_off(self, response: http.Response) -> None:
        """Back off if the answer is about every call, and not only this one."""
        status, headers = response.status, response.headers
        is_spent = "Retry-After" in headers or headers.get("X-RateLimit-Remaining") == "0"
        # GitHub's secondary limit may say so in words alone.
        if status == 429 or (status == 403 and (is_spent or b"rate limit" in response.body.lower())):
            raise self.back_off_for_limit(_seconds_to_reset(headers))
        if status == 401:
            raise ForgeRefused(self._back_off(Trouble.TOKEN))
        if status in (502, 503, 504):
            raise self._back_off_if_away()
        if self.forge.trouble:
            self._record(trouble="", retry_at=None)

    def _checked(self, response: http.Response) -> http.Response:
        if response.status in (403, 404, 405, 410) or 300 <= response.status < 400:
            denied = ForgeDenied(sentences.DENIED % {"url": self.forge.url, "number": response.status})
            denied.answered = response.status
            raise denied
        if response.status >= 400:
            raise self._refused(storable(response.body.decode(errors="replace")))
        return response

    def _refused(self, said: str) -> ForgeRefused:
        return ForgeRefused(sentences.REFUSED % said.replace(self.forge.token, "…")[:400])

    def back_off_for_limit(self, seconds: float | None = None) -> ForgeRefused:
        return ForgeRefused(self._back_off(Trouble.LIMIT, seconds))

    def _back_off_if_away(self) -> ForgeUnreachable:
        forge = self.forge
        return ForgeUnreachable(self._back_off(Trouble.AWAY)) if forge.backs_off_if_away else unreadable(forge)

    def _back_off(self, trouble: str, seconds: float | None = None) -> str:
        """Stop the calls that nobody waits for, and return why. The wait grows while the trouble lasts."""
        now, forge = timezone.now(), self.forge
        since = forge.troubled_at if forge.troubled_at and forge.trouble == trouble else now
        wait = min(FIRST_WAIT + (now - since).total_seconds(), LONGEST_WAIT) if seconds is None else seconds
        self._record(trouble=trouble, troubled_at=since, retry_at=now + timedelta(seconds=wait))
        return forge.problem

    def _record(self, **fields: Any) -> None:
        for name, value in fields.items():
            setattr(self.forge, name, value)
        # An admin may have saved another token meanwhile. One that is only being tried matches no row.
        if Forge.objects.filter(pk=self.forge.pk, saved_at=self.forge.saved_at).update(**fields):
            announce(workspace_topic(self.forge.pk))


def _seconds_to_reset(headers: Mapping[str, str]) -> float | None:
    def number(name: str) -> int | None:
        value = headers.get(name, "")
        return int(value) if value.isdecimal() and len(value) < 15 else None

    # GitHub names the hour's end in every answer, also when another limit is the one that was hit.
    reset = number("X-RateLimit-Reset") if number("X-RateLimit-Remaining") == 0 else number("RateLimit-Reset")
    wait = number("Retry-After") or (reset and reset - time.time())
    return min(max(wait, 1), LONGEST_LIMIT) if wait else None
