from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from kandev.core.stored_text import cleaned

AUTH_REQUIRED, UNAUTHORIZED = -32000, 401


@dataclass(frozen=True)
class Failure:
    """A failure as the agent reported it, for code that decides what to do. It may have secrets, so never show it."""

    message: str
    # The JSON-RPC error's, or None for a failure that the agent passed off as a finished turn.
    code: int | None = None
    data: Any = None
    # The agent's own word for it, such as "rate_limit" or "usageLimitExceeded".
    kind: str = ""
    # What the model's provider answered.
    http_status: int | None = None
    # Claude's latest report: `status`, `resetsAt` in epoch seconds, `rateLimitType` and `utilization`.
    rate_limit: Mapping[str, Any] | None = None
    # When the provider said to try again, if the agent gives that as a time and not in words.
    resets_at: datetime | None = None
    # The agent wrote any time in the message itself, in its own zone.
    has_local_times: bool = False

    @property
    def needs_key(self) -> bool:
        refused = self.code == AUTH_REQUIRED or UNAUTHORIZED in (self.code, self.http_status)
        return refused or self.kind in ("authentication", "authentication_failed")

    @property
    def words(self) -> str:
        detail = self.data.get("details") or self.data.get("message") if isinstance(self.data, dict) else self.data
        said = f"{self.message}: {detail}" if detail and str(detail) not in self.message else self.message
        # JSON-RPC's name for any error at all would pass for an error in Kandev.
        return cleaned(said, lambda words: words.removeprefix("Internal error: ").strip())
