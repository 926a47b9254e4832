"""A real Gitea, and the fakes of GitHub and GitLab."""

import contextlib
import getpass
import re
import subprocess
import uuid
from datetime import UTC, datetime
from functools import cached_property, reduce

import pytest
import requests

from tests.support.fake_github import FakeGitHub
from tests.support.fake_gitlab import FakeGitLab
from tests.support.machine import program
from tests.support.services import TOOLS, Service
from tests.support.waiting import wait_for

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
[queue]
; The default, on disk, is polled and takes up to two seconds to notice a push.
TYPE = channel
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
"""
WORKFLOW = {".gitea/workflows/ci.yml": "on: push\njobs:\n  test:\n    runs-on: tests\n    steps:\n      - run: make\n"}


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

    def add_token(self, name, scopes):
        words = ["admin", "user", "generate-access-token", "--username", name, "--scopes", scopes, "--raw"]
        words += ["--token-name", uuid.uuid4().hex]
        return subprocess.run([*self.program, *words], capture_output=True, text=True, check=True).stdout.split()[-1]

    def call(self, token, method, path, **body):
        headers = {"Authorization": f"token {token}"}
        return requests.request(method, f"{self.url}/api/v1{path}", json=body or None, headers=headers, timeout=60)

    @cached_property
    def tokens(self):
        return {name: self.add_user(name) for name in ("team", "colleague", "stranger")}


class GiteaRepository:
    """A new, empty repository of `team`, to which `colleague` may write. People act on it as on a fake's."""

    kind = "gitea"

    def __init__(self, gitea, owner="team"):
        self.gitea, name = gitea, f"app-{uuid.uuid4().hex[:8]}"
        self.path, self.token = f"{owner}/{name}", gitea.tokens["team"]
        self.url = f"{gitea.url}/{self.path}"
        where = "/user" if owner == "team" else f"/orgs/{owner}"
        gitea.call(self.token, "POST", f"{where}/repos", name=name, default_branch="main").raise_for_status()
        self.call("team", "PUT", "/collaborators/colleague", permission="write")

    def call(self, by, method, route, **body):
        response = self.gitea.call(self.gitea.tokens[by], method, f"/repos/{self.path}{route}", **body)
        assert response.ok, (route, response.status_code, response.text)
        return response.json() if response.content else None

    def take(self, checkout):
        """Become the checkout's origin, and get its main branch."""
        checkout.git("remote", "add", "origin", f"{self.url}.git")
        checkout.git("config", "credential.helper", f"!echo username=team; echo password={self.token} #")
        checkout.git("push", "--set-upstream", "origin", "main")
        wait_for(lambda: not self.call("team", "GET", "")["empty"], "Gitea to see the push")

    def add_issue(self, by, title, text=""):
        return self.call(by, "POST", "/issues", title=title, body=text)["number"]

    def _label_id(self, name):
        known = (each for each in self.call("team", "GET", "/labels") if each["name"] == name)
        return (next(known, None) or self.call("team", "POST", "/labels", name=name, color="#336699"))["id"]

    def label(self, number, by, name):
        self.call(by, "POST", f"/issues/{number}/labels", labels=[self._label_id(name)])

    def unlabel(self, number, by, name):
        self.call(by, "DELETE", f"/issues/{number}/labels/{self._label_id(name)}")

    def edit(self, number, by, **fields):
        self.call(by, "PATCH", f"/issues/{number}", **{key.replace("text", "body"): fields[key] for key in fields})

    def set_state(self, number, state):
        self.edit(number, "team", state=state)

    def comment(self, number, by, text):
        self.call(by, "POST", f"/issues/{number}/comments", body=text)

    def review(self, number, by, verdict, text="", lines=()):
        comments = [{"path": path, "new_position": line, "body": words} for path, line, words in lines]
        self.call(by, "POST", f"/pulls/{number}/reviews", event=verdict, body=text, comments=comments)

    def set_status(self, commit, name, state, text=""):
        self.call("team", "POST", f"/statuses/{commit}", context=name, state=state, description=text)

    def run_job(self, result, log):
        """Play an Actions runner, which takes the next job of a commit that has WORKFLOW: success or failure."""
        task = wait_for(lambda: self._as_runner("FetchTask", self._runner).get("task"), "a job on Gitea")
        now = datetime.now(UTC).isoformat()
        rows = [{"time": now, "content": line} for line in log.splitlines()]
        self._as_runner("UpdateLog", self._runner, taskId=task["id"], index=0, rows=rows, noMore=True)
        state = {"id": task["id"], "result": f"RESULT_{result.upper()}", "stoppedAt": now}
        self._as_runner("UpdateTask", self._runner, state=state)

    @cached_property
    def _runner(self):
        token = self.call("team", "POST", "/actions/runners/registration-token")["token"]
        runner = self._as_runner("Register", {}, name="tests", token=token, labels=["tests"])["runner"]
        return {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}

    def _as_runner(self, verb, headers, **body):
        url = f"{self.gitea.url}/api/actions/runner.v1.RunnerService/{verb}"
        response = requests.post(url, json=body, headers=headers, timeout=60)
        assert response.ok, response.text
        return response.json()


# These share one worker, which starts Gitea once.
ON_GITEA = [pytest.mark.slow, pytest.mark.xdist_group("gitea")]
EACH_FORGE = pytest.mark.parametrize(
    "forge", ["github", "gitlab", pytest.param("gitea", marks=ON_GITEA)], indirect=True
)


def on_gitea(test):
    return reduce(lambda marked, mark: mark(marked), ON_GITEA, test)


FAKES = {"github": FakeGitHub, "gitlab": FakeGitLab}


def FakeForge(kind):  # noqa: N802
    return FAKES[kind]()
