"""Renews an agent's login in the user's own file: `python -m kandev_execution.renewal NAME PATH`.

A refresh token works once, so the login is lost if the provider's answer is not saved. This is therefore a process of
its own, which outlives the server and the task that needed it.
"""

import base64
import fcntl
import json
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from kandev.core import http

# Earlier than the agents' own five minutes, so that the user's command outside finds it done.
EARLY_SECONDS = 15 * 60
# Claude Code takes over a lock that is a minute old.
ANSWER_SECONDS, STALE_SECONDS = 45, 60
MAX_ANSWER_BYTES = 2**20
CERTIFICATES = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")


@dataclass(frozen=True)
class Grant:
    """Where a login file keeps one provider's tokens, and how its agent renews them."""

    member: str
    url: str
    client_id: str
    access: str
    refresh: str
    # In milliseconds. With none, the access token is a JWT that says.
    expires: str = ""
    sends_form: bool = False

    def expiry(self, login: Any) -> float:
        """Return when the access token expires, or infinity if there is nothing to renew."""
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            tokens = login[self.member]
            if tokens[self.refresh] and self.expires:
                return float(tokens[self.expires]) / 1000
            if tokens[self.refresh]:
                return float(json.loads(base64.urlsafe_b64decode(tokens[self.access].split(".")[1] + "=="))["exp"])
        return float("inf")


CLAUDE = Grant(
    "claudeAiOauth",
    "https://platform.claude.com/v1/oauth/token",
    "9d1c250a-e61b-44d9-88ed-5944d1962f5e",
    *("accessToken", "refreshToken", "expiresAt"),
)
CODEX = Grant(
    "tokens", "https://auth.openai.com/oauth/token", "app_EMoamEEZ73f0CkXaXp7hrann", "access_token", "refresh_token"
)
OPENCODE = replace(CODEX, member="openai", access="access", refresh="refresh", expires="expires", sends_form=True)
GRANTS = {".claude/.credentials.json": CLAUDE, ".codex/auth.json": CODEX, ".local/share/opencode/auth.json": OPENCODE}


def renew(grant: Grant, path: Path) -> None:
    with ExitStack() as stack:
        stack.enter_context(_folder_locked(path.parent))
        if grant == CLAUDE:
            stack.enter_context(_claude_lock(path.parent / ".oauth_refresh.lock"))
            stack.enter_context(_claude_lock(Path(f"{path.parent.resolve()}.lock")))
        path = path.resolve()
        login = json.loads(path.read_bytes())
        # Another task, or the user's own command, may have had the lock first.
        if grant.expiry(login) - time.time() > EARLY_SECONDS:
            return
        # The room is taken first: a disk that is full or read-only must fail before the token is spent.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=path.parent, prefix=".renewal-")))
        with os.fdopen(os.open(folder / "new", os.O_CREAT | os.O_RDWR, 0o600), "r+b") as new:
            new.write(bytes(path.stat().st_size + 2**15))
            new.flush()
            spent = login[grant.member][grant.refresh]
            answer = _ask_provider(grant, login[grant.member])
            # The token is spent now, so a file that is half written must not cost the new one.
            with suppress(ValueError):
                login = json.loads(path.read_bytes())
            # The user may have signed in anew, or out, while the provider was answering.
            if (login.get(grant.member) or {}).get(grant.refresh) not in (spent, ""):
                return
            new.seek(0)
            new.write(json.dumps(_renewed(grant, login, answer, spent), indent=2).encode())
            new.truncate()
            os.fsync(new)
        try:
            (folder / "new").replace(path)
        except OSError:
            # As when the file alone is mounted into a container.
            path.write_bytes((folder / "new").read_bytes())


def _ask_provider(grant: Grant, tokens: dict[str, Any]) -> dict[str, Any]:
    fields = {"grant_type": "refresh_token", "refresh_token": tokens[grant.refresh]}
    fields["client_id"] = tokens.get("clientId") or grant.client_id
    if scopes := tokens.get("scopes"):
        fields["scope"] = " ".join(scopes)
    kind = "application/x-www-form-urlencoded" if grant.sends_form else "application/json"
    body = urlencode(fields) if grant.sends_form else json.dumps(fields)
    trusted = tuple(filter(None, map(os.environ.get, CERTIFICATES)))
    request = http.Request("POST", grant.url, {"Content-Type": kind}, data=body.encode(), certificates=trusted)
    answer = http.call(request, seconds=ANSWER_SECONDS, max_bytes=MAX_ANSWER_BYTES)
    if answer.status >= 300:
        raise ValueError(f"{grant.url} answered {answer.status}")
    return dict(json.loads(answer.body))


def _renewed(grant: Grant, login: dict[str, Any], answer: dict[str, Any], spent: str) -> dict[str, Any]:
    tokens, now = login[grant.member], time.time()
    tokens |= {grant.access: answer["access_token"], grant.refresh: answer.get("refresh_token") or spent}
    if grant.expires:
        tokens[grant.expires] = int((now + answer.get("expires_in", 3600)) * 1000)
    if grant == CLAUDE and (seconds := answer.get("refresh_token_expires_in")):
        tokens["refreshTokenExpiresAt"] = int((now + seconds) * 1000)
    if grant == CODEX:
        tokens["id_token"] = answer.get("id_token") or tokens["id_token"]
        login["last_refresh"] = datetime.now(UTC).isoformat()
    return login


@contextmanager
def _folder_locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _claude_lock(path: Path) -> Iterator[None]:
    """Take a lock as Claude Code does for its own renewals: by making a folder."""
    while True:
        with suppress(FileExistsError):
            path.mkdir()
            break
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > STALE_SECONDS:
                path.rmdir()
        time.sleep(0.1)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            path.rmdir()


if __name__ == "__main__":
    # A service manager signals every process of the service.
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    try:
        renew(GRANTS[sys.argv[1]], Path(sys.argv[2]))
    except Exception as error:
        sys.exit(f"Cannot renew the login in {sys.argv[2]}: {str(error) or type(error).__name__}")
