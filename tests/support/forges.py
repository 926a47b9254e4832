"""A real Gitea, and a fake of what Kandev asks of GitHub and GitLab."""

import contextlib
import getpass
import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import requests

from tests.support.machine import program
from tests.support.services import TOOLS, Service

SETTINGS = """
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
"""


class Gitea(Service):
    def __init__(self, folder):
        super().__init__(folder)
        folder.mkdir()
        (folder / "app.ini").write_text(SETTINGS.format(user=getpass.getuser(), port=self.port))
        binary = program("gitea", "Gitea (conda-forge: gitea)", TOOLS / "gitea/bin")
        self.program = [binary, "--work-path", str(folder), "--config", str(folder / "app.ini")]
        self.command, self.url = [*self.program, "web"], f"http://127.0.0.1:{self.port}"

    def answers(self):
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(f"{self.url}/api/v1/version", timeout=60).ok

    def add_user(self, name):
        """Its token."""
        words = ["admin", "user", "create", "--username", name, "--email", f"{name}@example.org", "--random-password"]
        words += ["--must-change-password=false", "--access-token"]
        said = subprocess.run([*self.program, *words], capture_output=True, text=True, check=True).stdout
        return re.search(r"\b[0-9a-f]{40}\b", said)[0]

    def call(self, token, method, path, **body):
        headers = {"Authorization": f"token {token}"}
        return requests.request(method, f"{self.url}/api/v1{path}", json=body or None, headers=headers, timeout=60)


class FakeForge(ThreadingHTTPServer):
    """Lists come one item to a page. `lose` drops that many answers to a POST, and `limited` spends the rate limit."""

    TOKEN = "secret-token"

    def __init__(self, kind):
        super().__init__(("127.0.0.1", 0), Handler)
        self.kind, self.url = kind, f"http://127.0.0.1:{self.server_port}/team/app"
        self.root = "/api/v3/repos/team/app" if kind == "github" else "/api/v4/projects/team%2Fapp"
        self.pulls, self.answers, self.calls, self.lose, self.limited = [], {}, 0, 0, False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def add_pull(self, sent):
        """It takes any number from one branch, so that a second would show."""
        number, sha = len(self.pulls) + 1, "a" * 40
        if self.kind == "github":
            pull = {"number": number, "state": "open", "html_url": self.url, "body": sent["body"], "merged_at": None}
            pull |= {"head": {"ref": sent["head"], "sha": sha}}
        else:
            pull = {"iid": number, "state": "opened", "web_url": self.url, "description": sent["description"]}
            pull |= {"source_branch": sent["source_branch"], "sha": sha, "squash_commit_sha": None}
        self.pulls.append(pull | {"merge_commit_sha": None})
        return self.pulls[-1]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        forge, address = self.server, urlsplit(self.path)
        forge.calls += 1
        path, page = address.path.removeprefix(forge.root), int(dict(parse_qsl(address.query)).get("page", 1))
        if self.headers["Authorization"] != f"Bearer {forge.TOKEN}":
            return self.reply(401, {"message": "Bad credentials"})
        if forge.limited:
            headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "99999999999"}
            return self.reply(*((403, {}, headers) if forge.kind == "github" else (429, {}, {"Retry-After": "60"})))
        if own := re.fullmatch(r"/(?:pulls|merge_requests)(?:/(\d+))?", path):
            # Both list the newest first.
            body = forge.pulls[int(own[1]) - 1] if own[1] else forge.pulls[::-1]
        else:
            body = forge.answers.get(path.rpartition("/")[2] if "/issues/" not in path else path, [])
        if not isinstance(body, list):
            return self.reply(200, body)
        more = {"Link": f'<{address.path}?page={page + 1}>; rel="next"'} if page < len(body) else {}
        return self.reply(200, body[page - 1 : page], more)

    def do_POST(self):
        pull = self.server.add_pull(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if self.server.lose:
            self.server.lose -= 1
        else:
            self.reply(201, pull)

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass
