"""Anthropic and ChatGPT with an account, as an agent's HTTPS proxy. Each refresh token works once."""

import base64
import json
import ssl
import subprocess
import threading
import time
from pathlib import Path

from tests.support.scripted_model import Handler, ScriptedModel

HOSTS = ("chatgpt.com", "auth.openai.com", "api.anthropic.com", "platform.claude.com")
ACCOUNT = {"id": "acct", "workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT"}
SCOPES = ["user:inference", "user:profile"]
LIFE_SECONDS = 8 * 3600
LOGIN_FILES = {
    "claude": ".claude/.credentials.json",
    "codex": ".codex/auth.json",
    "opencode": ".local/share/opencode/auth.json",
}


class ProviderHandler(Handler):
    def do_CONNECT(self):  # noqa: N802
        self.send_response(200)
        self.end_headers()
        secure = self.server.tls.wrap_socket(self.connection, server_side=True)
        ProviderHandler(secure, self.client_address, self.server)

    def do_GET(self):  # noqa: N802
        if "accounts/check" in self.path:
            return self.say({"accounts": [ACCOUNT], "account_ordering": ["acct"], "default_account_id": "acct"})
        # Codex then turns from a WebSocket to plain requests.
        return self.refuse(426 if self.path.endswith("/responses") else 404)

    def do_POST(self):  # noqa: N802
        if not self.path.endswith("/oauth/token"):
            return super().do_POST()
        body, provider = self.rfile.read(int(self.headers["Content-Length"])).decode(), self.server
        with provider.lock:
            if provider.refresh_token not in body:
                provider.refused.append(body)
                return self.say({"error": "invalid_grant"}, 400)
            provider.renewals += 1
            access = provider.issue(LIFE_SECONDS)
        provider.may_answer.wait()
        tokens = {"access_token": access, "id_token": access, "refresh_token": provider.refresh_token}
        return self.say(tokens | {"expires_in": LIFE_SECONDS, "scope": " ".join(SCOPES)})

    def answer(self, wire, body):
        is_valid = self.headers["Authorization"] == f"Bearer {self.server.access_token}"
        return super().answer(wire, body) if is_valid and self.server.expires > time.time() else self.refuse(401)

    def say(self, body, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(encoded := json.dumps(body).encode())))
        self.end_headers()
        self.wfile.write(encoded)


class Provider(ScriptedModel):
    """A renewal ends the earlier access token at once. Clear `may_answer` to hold its answer back."""

    def __init__(self, folder):
        super().__init__()
        self.RequestHandlerClass, self.lock, self.may_answer = ProviderHandler, threading.Lock(), threading.Event()
        self.renewals, self.refused = 0, []
        self.may_answer.set()
        new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        names = ",".join(f"DNS:{host}" for host in HOSTS)
        for command in (
            f"{new} -subj /CN=ca -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
            f"{new} -subj /CN=host -keyout host.key -out host.pem -CA ca.pem -CAkey ca.key"
            f" -addext subjectAltName={names} -addext basicConstraints=CA:FALSE",
        ):
            subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(folder / "host.pem", folder / "host.key")
        self.env = dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), str(folder / "ca.pem"))
        self.env |= dict.fromkeys(("HTTPS_PROXY", "https_proxy"), self.url)
        self.env |= dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1")

    def __exit__(self, *error):
        self.may_answer.set()
        super().__exit__(*error)

    def handle_error(self, request, address):
        """Agents hang up, and refuse the certificate for any other host."""

    @property
    def refresh_token(self):
        return f"works-once-{self.renewals}-only"

    def issue(self, seconds):
        self.expires = int(time.time() + seconds)
        account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "acct", "chatgpt_user_id": "user"}
        claims = {"exp": self.expires, "jti": time.time(), "https://api.openai.com/auth": account}
        parts = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "none"}, claims, "signed"))
        self.access_token = b".".join(parts).decode().replace("=", "")
        return self.access_token

    def sign_in(self, agent, home, seconds_left):
        """Write that agent's login file, with an access token that has this long to live."""
        access, refresh = self.issue(seconds_left), self.refresh_token
        claude = {"accessToken": access, "refreshToken": refresh, "expiresAt": self.expires * 1000, "scopes": SCOPES}
        codex = {"id_token": access, "access_token": access, "refresh_token": refresh, "account_id": "acct"}
        opencode = {"type": "oauth", "access": access, "refresh": refresh, "expires": self.expires * 1000}
        logins = {
            "claude": {"claudeAiOauth": claude | {"subscriptionType": "max"}},
            "codex": {"auth_mode": "chatgpt", "tokens": codex, "last_refresh": "2026-01-01T00:00:00Z"},
            "opencode": {"openai": opencode},
        }
        path = Path(home, LOGIN_FILES[agent])
        path.parent.mkdir(parents=True, exist_ok=True)
        (draft := path.with_name("draft")).write_text(json.dumps(logins[agent]))
        draft.replace(path)
        return path
