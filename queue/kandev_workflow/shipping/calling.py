"""HTTP calls to a forge. The token goes to the forge's own address and nowhere else."""

import json
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.database import release_connection
from kandev.core.errors import Conflict
from kandev.core.text import storable_json
from kandev_workflow.models import Forge

if TYPE_CHECKING:
    import requests

SECONDS = 20
MAX_BODY = 8 * 2**20
MAX_PAGES = 10


class ForgeRefused(Conflict):
    """It answered, and did nothing."""

    code = "forge_refused"


class ForgeUnreachable(Conflict):
    """It may still have acted."""

    code = "forge_unreachable"


class Caller:
    def __init__(self, forge: Forge, root: str, scheme: str) -> None:
        self.forge, self.root, self.scheme = forge, root, scheme

    def get(self, path: str, **query: Any) -> Any:
        return self._call("GET", path, params=query)[0]

    def post(self, path: str, **body: Any) -> Any:
        return self._call("POST", path, json=body)[0]

    def every(self, path: str, key: str = "", **query: Any) -> Iterator[Any]:
        """`key` names the list in an answer that is an object."""
        for page in range(1, MAX_PAGES + 1):
            body, has_more = self._call("GET", path, params={"page": page, "per_page": 100, "limit": 50} | query)
            yield from (body[key] if key else body) or ()
            if not has_more:
                return

    def _call(self, method: str, path: str, **options: Any) -> tuple[Any, bool]:
        import requests

        if self.forge.retry_at and self.forge.retry_at > timezone.now():
            raise self._limited()
        token = self.forge.token

        def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers["Authorization"] = f"{self.scheme} {token}"
            return request

        release_connection()
        deadline, body = time.monotonic() + SECONDS, b""
        try:
            with requests.request(
                method, self.root + path, auth=sign, timeout=SECONDS, stream=True, allow_redirects=False, **options
            ) as response:
                for chunk in response.iter_content(2**14):
                    body += chunk
                    if len(body) > MAX_BODY or time.monotonic() > deadline:
                        raise TimeoutError
            self._check(response, body)
            return storable_json(json.loads(body)), "next" in response.links
        except (OSError, ValueError, RecursionError):
            # The cause may quote the token.
            raise ForgeUnreachable(_("%s gave no answer that could be read.") % self.forge.url) from None

    def _check(self, response: "requests.Response", body: bytes) -> None:
        status, headers = response.status_code, response.headers
        is_spent = "Retry-After" in headers or headers.get("X-RateLimit-Remaining") == "0"
        if status == 429 or (status == 403 and is_spent):
            self.forge.write(retry_at=_retry_time(headers))
            raise self._limited()
        if status >= 500:
            raise ConnectionError
        if status in (401, 403, 404) or 300 <= status < 400:
            text = _("%(url)s answered %(number)d. Check the forge's address, and that its token may use it.")
            raise ForgeRefused(text % {"url": self.forge.url, "number": status})
        if status >= 400:
            said = storable_json(body.decode(errors="replace")).replace(self.forge.token, "…")[:400]
            raise ForgeRefused(_("The forge refused: %s") % said)

    def _limited(self) -> ForgeRefused:
        return ForgeRefused(_("The forge's rate limit is used up. Try again later."))


def _retry_time(headers: Any) -> datetime:
    now, wait = timezone.now(), headers.get("Retry-After", "")
    reset = headers.get("X-RateLimit-Reset") or headers.get("RateLimit-Reset") or ""
    seconds = int(wait) if wait.isdigit() else int(reset) - datetime.now(UTC).timestamp() if reset.isdigit() else 60
    return now + timedelta(seconds=min(seconds, 3600))
