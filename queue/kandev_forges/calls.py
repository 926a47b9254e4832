"""HTTP calls to a forge. The token goes to the forge's own address and nowhere else."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core import http
from kandev.core.database import release_connection
from kandev.core.errors import Conflict
from kandev.core.text import storable_json
from kandev_forges.models import Forge

SECONDS = 20
MAX_BODY = 8 * 2**20
MAX_PAGES = 10


class ForgeRefused(Conflict):
    """The forge answered, and did nothing."""

    code = "forge_refused"


class ForgeUnreachable(Conflict):
    """The forge gave no usable answer, and may still have acted."""

    code = "forge_unreachable"


class Caller:
    def __init__(self, forge: Forge, root: str, scheme: str) -> None:
        self.forge, self.root, self.scheme = forge, root, scheme

    def get(self, path: str, **query: Any) -> Any:
        return self._call("GET", path, params=query)[0]

    def post(self, path: str, **body: Any) -> Any:
        return self._call("POST", path, json=body)[0]

    def every(self, path: str, key: str = "", **query: Any) -> Iterator[Any]:
        """Yield the items of each page. `key` names the list in an answer that is an object."""
        for page in range(1, MAX_PAGES + 1):
            body, has_more = self._call("GET", path, params={"page": page, "per_page": 100, "limit": 50} | query)
            yield from (body[key] if key else body) or ()
            if not has_more:
                return

    def _call(self, method: str, path: str, **options: Any) -> tuple[Any, bool]:
        if self.forge.retry_at and self.forge.retry_at > timezone.now():
            raise self._limited()
        request = http.Request(
            method, self.root + path, {"Authorization": f"{self.scheme} {self.forge.token}"}, **options
        )
        release_connection()
        try:
            response = http.call(request, seconds=SECONDS, max_bytes=MAX_BODY)
            self._check(response)
            return storable_json(json.loads(response.body)), response.has_next
        except (http.NoAnswer, ValueError, RecursionError):
            raise ForgeUnreachable(_("%s gave no answer that could be read.") % self.forge.url) from None

    def _check(self, response: http.Response) -> None:
        status, headers = response.status, response.headers
        is_spent = "Retry-After" in headers or headers.get("X-RateLimit-Remaining") == "0"
        if status == 429 or (status == 403 and is_spent):
            self.forge.write(retry_at=_retry_time(headers))
            raise self._limited()
        if status >= 500:
            raise http.NoAnswer
        if status in (401, 403, 404) or 300 <= status < 400:
            text = _("%(url)s answered %(number)d. Check the forge's address, and that its token may use it.")
            raise ForgeRefused(text % {"url": self.forge.url, "number": status})
        if status >= 400:
            said = storable_json(response.body.decode(errors="replace")).replace(self.forge.token, "…")[:400]
            raise ForgeRefused(_("The forge refused: %s") % said)

    def _limited(self) -> ForgeRefused:
        return ForgeRefused(_("The forge's rate limit is used up. Try again later."))


def _retry_time(headers: Any) -> datetime:
    now, wait = timezone.now(), headers.get("Retry-After", "")
    reset = headers.get("X-RateLimit-Reset") or headers.get("RateLimit-Reset") or ""
    seconds = int(wait) if wait.isdigit() else int(reset) - datetime.now(UTC).timestamp() if reset.isdigit() else 60
    return now + timedelta(seconds=min(seconds, 3600))
