"""Clients that keep a server busy through its crashes. Each then checks what became of the work it was promised."""

import collections
import contextlib
import itertools
import re
import threading
import time

import requests
from websockets.exceptions import WebSocketException

from tests.support import audio
from tests.support.client import Socket
from tests.support.fake_arr import MADE_UP_IDS, FakeArr, add_library
from tests.support.forges import FakeForge
from tests.support.ntfy import Ntfy
from tests.support.repositories import Checkout
from tests.support.waiting import wait_for

CUT_OFF = (OSError, requests.RequestException, WebSocketException)
PATIENCE_SECONDS = 600


class Load:
    PAUSE_SECONDS = 0.2

    def __init__(self, project, random):
        self.project, self.server, self.random = project, project.server, random
        self.over = threading.Event()

    def run(self):
        for number in itertools.count():
            if self.over.wait(self.random.uniform(0, self.PAUSE_SECONDS)):
                return
            self.step(number)

    def insist(self, call):
        """Repeat a call that is safe to repeat until the server answers it."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            with contextlib.suppress(*CUT_OFF):
                return call()
            assert time.monotonic() < deadline, "the server never came back"
            time.sleep(0.1)

    def every(self, route, key):
        rows = []
        while page := self.server.ok("GET", f"{route}limit=100&offset={len(rows)}")[key]:
            rows += page
        return rows


class Prompts(Load):
    """Numbered prompts for one session. It turns Auto-run back on after each interruption, as its owner would."""

    def __init__(self, project, random, name, merging=False):
        super().__init__(project, random)
        self.name, self.session, self.accepted, self.socket = name, project.session(), [], None
        self.ask("auto_merge.set", enabled=merging)

    def ask(self, action, **payload):
        def call():
            try:
                self.socket = self.socket or Socket(self.server)
                return self.socket.queue(action, self.session, **payload)
            except CUT_OFF:
                self.socket = None
                raise

        return self.insist(call)

    def keep_going(self):
        status = self.ask("get")
        if not status["auto_run"]:
            assert status["paused_reason"] == "interrupted", status
            self.ask("auto_run.set", enabled=True)
        return status

    def step(self, number):
        # A tool that ignores SIGTERM costs each restart seconds, so it is rare.
        [mark] = self.random.choices(["", "[count 30]", "[work]", "[sleep 0.2]", "[spawn]"], [40, 20, 20, 20, 1])
        label = f"{self.name}#{number}"
        if sum(len(labels(entry["content"])) for entry in self.keep_going()["entries"]) < 8:
            self.ask("add", content=f"{label} {mark}", client_queue_id=label.replace("#", "-"))
            self.accepted.append(label)

    def check(self):
        def has_run_dry():
            status = self.keep_going()
            return status["state"] == "idle" and not status["count"]

        wait_for(has_run_dry, "the queue to run dry", PATIENCE_SECONDS)
        status_of = [
            (label, message["status"])
            for message in self.project.messages(self.session, "prompt")
            for label in labels(message["text"])
        ]
        assert [label for label, _ in status_of] == self.accepted, "the transcript is not what was accepted"
        assert {status for _, status in status_of} <= {"completed", "interrupted"}

        log = self.project.log("prompt")
        conversations = {line["session"] for line in log if f"{self.name}#" in line["text"]}
        received = [label for line in log if line["session"] in conversations for label in labels(line["text"])]
        # A crash between "sent" and the write to the agent leaves a prompt in the transcript alone, marked as such.
        unheard = {label for label, status in status_of if status == "interrupted"} - set(received)
        assert received == [label for label in self.accepted if label not in unheard]
        assert received
        interrupted = sum(status == "interrupted" for _, status in status_of)
        return {"prompts": len(self.accepted), "interrupted": interrupted, "interrupted before arriving": len(unheard)}


def labels(text):
    return re.findall(r"\w+#\d+", text)


class SlowArr(FakeArr):
    """Slow enough for a kill to fall between a call and its answer."""

    def answer(self, *request):
        reply = super().answer(*request)
        time.sleep(0.05)
        return reply


class Titles(Load):
    """Requests for films. An automatic rule files them, and for every other one a person races it."""

    PAUSE_SECONDS = 0.8

    def __init__(self, project, random):
        super().__init__(project, random)
        self.radarr = self.server.cleanup.enter_context(SlowArr("radarr"))
        self.library = add_library(self.server, self.radarr)
        rule = {"name": "New", "library_id": self.library, "year_from": 1900, "is_automatic": True}
        self.server.ok("POST", "/api/routing/rules", **rule)
        self.accepted, self.said_routed = {}, set()

    def step(self, number):
        film = MADE_UP_IDS + number
        try:
            key = self.server.ok("POST", "/api/queue/tasks", media_type="movie", title="Film", tmdb_id=film)["id"]
        except CUT_OFF:
            return
        self.accepted[key] = film
        if number % 2:
            self.classify(key, film)

    def classify(self, key, film):
        route, choice = f"/api/queue/tasks/{key}/classify", {"library_id": self.library}
        response = self.insist(lambda: self.server.http("POST", route, json=choice))
        assert response.status_code in (200, 409), response.text
        if response.ok and response.json()["routing"]["routed"]:
            self.said_routed.add(film)

    def check(self):
        # A request that the rule was looking at during a kill would wait two minutes for its next look.
        for task in self.every("/api/queue/tasks?status=pending&", "tasks"):
            self.classify(task["id"], task["tmdb_id"])
        films = {task["id"]: task["tmdb_id"] for task in self.every("/api/queue/tasks?status=completed&", "tasks")}
        assert self.accepted.items() <= films.items()
        history = self.every("/api/routing/history?", "history")
        assert sorted(row["task_id"] for row in history) == sorted(films)
        adds = collections.Counter(call.body["tmdbId"] for call in self.radarr.posts)
        assert set(adds.values()) == {1}, "a title was added twice"
        routed = {films[row["task_id"]] for row in history if row["state"] == "routed"}
        assert self.said_routed <= routed <= adds.keys()
        assert {row["method"] for row in history} == {"manual_classification", "rule"}
        assert {row["state"] for row in history} <= {"routed", "unconfirmed"}
        return {"titles": len(history), "unconfirmed": len(history) - len(routed)}


class Schedules(Load):
    """Schedules that fall due between the kills. Each one's task fails a script, and a real ntfy is told of that."""

    COUNT = 8
    # No cron line runs every few seconds, so the times are put in directly.
    FALL_DUE = """
from datetime import timedelta
from django.utils import timezone
for number, schedule in enumerate(Schedule.objects.all()):
    Schedule.objects.filter(pk=schedule.pk).update(next_run_at=timezone.now() + timedelta(seconds=3 * number))
"""

    def __init__(self, project, random):
        super().__init__(project, random)
        folder = self.server.folder / "ntfy"
        folder.mkdir()
        self.ntfy = self.server.cleanup.enter_context(Ntfy(folder))
        # For an account that is in no other workspace, so that no burst of other news crowds these out.
        target = {"url": self.ntfy.url("crash"), "user": "stranger"}
        self.server.http("POST", "/api/notification-targets", json=target).raise_for_status()
        fields = {"name": "Scheduled", "path": str(folder), "members": ["stranger"]}
        self.workspace = self.server.ok("POST", "/api/workspaces", **fields)["id"]
        route = f"/api/workspaces/{self.workspace}"
        step = self.server.ok("POST", f"{route}/steps", name="Run", agent_id="shell", prompt="false")["id"]
        self.titles = [f"run#{number}" for number in range(self.COUNT)]
        for title in self.titles:
            self.server.ok("POST", f"{route}/schedules", name=title, title=title, cron="0 0 29 2 *", step_id=step)
        self.server.command("shell", "-v0", "-c", self.FALL_DUE)

    def run(self):
        self.over.wait()

    def check(self):
        def told():
            return labels(self.ntfy.text("crash"))

        wait_for(lambda: set(told()) == set(self.titles), "news of every scheduled task", PATIENCE_SECONDS)
        tasks = self.every(f"/api/tasks?workspace_id={self.workspace}&", "tasks")
        assert sorted(task["title"] for task in tasks) == self.titles
        totals = {"scheduled tasks": len(tasks), "told twice": len(told()) - len(tasks)}
        self.ntfy.stop()
        return totals


class Tracks(Load):
    """Recordings of one sentence each, a few of which are always waiting for the real Whisper."""

    BACKLOG = 3

    def __init__(self, project, random):
        super().__init__(project, random)
        self.clip = audio.flac(audio.clips()[1][0])
        self.accepted, self.waiting, self.done = [], [], 0

    def transcript(self, key):
        return self.insist(lambda: self.server.ok("GET", f"/api/sessions/{key}/transcript"))

    def step(self, number):
        if len(self.waiting) < self.BACKLOG:
            with contextlib.suppress(*CUT_OFF):
                response = self.server.http(
                    "POST", "/api/sessions/import", files={"file": ("talk.flac", self.clip)}, data={"language": "en"}
                )
                assert response.status_code == 201, response.text
                self.accepted.append(response.json()["id"])
                self.waiting.append(response.json()["id"])
        elif not self.over.wait(0.5):
            # Round and round, since one may be waiting out the lease of a transcriber that was killed.
            key = self.waiting.pop(0)
            if self.transcript(key)["pending_tracks"]:
                self.waiting.append(key)
            else:
                self.done += 1

    def check(self):
        # An import whose answer was cut off may have happened too.
        keys = [row["id"] for row in self.every("/api/sessions?kind=recording&", "sessions")]
        assert set(self.accepted) <= set(keys)
        failed = 0
        for key in keys:
            wait_for(lambda key=key: not self.transcript(key)["pending_tracks"], "a track", PATIENCE_SECONDS)
            transcript = self.transcript(key)
            # A track's third crash is final, and is shown.
            failed += transcript["failed_tracks"]
            heard = " ".join(block["text"] for block in transcript["blocks"])
            assert transcript["failed_tracks"] or audio.words(heard).count("man") == 1, heard
        assert failed < len(keys)
        return {"tracks": len(keys), "failed after three crashes": failed}


class GitLoad(Load):
    PAUSE_SECONDS = 3
    FILES = 400

    def begin(self, base, script):
        self.workspace = workspace = self.server.ok("POST", "/api/workspaces", name="Git", path=str(base.folder))
        self.task = self.server.ok("POST", "/api/tasks", workspace_id=workspace["id"], title="Git")["id"]
        self.session = self.project.session("shell", self.task)
        self.project.add(self.session, script)
        self.project.until(self.session)
        self.work = Checkout(self.server.ok("GET", f"/api/tasks/{self.task}/changes")["folder"])
        self.totals = collections.Counter()

    def files(self, version):
        """Half of them are new in each version."""
        return {f"src/{number}-{version if number % 2 else ''}": f"{version} {number}" for number in range(self.FILES)}

    def post_and_settle(self, route, **body):
        """The answer, or None if it was cut off."""
        answer = None
        self.insist(self.is_settled)
        with contextlib.suppress(*CUT_OFF):
            answer = self.server.http("POST", f"/api/tasks/{self.task}/{route}", json=body)
            assert answer.ok, answer.text
        wait_for(lambda: self.insist(self.is_settled), "the task to be let go", PATIENCE_SECONDS)
        return answer

    def is_settled(self):
        return not self.project.status(self.session)["hold"]


class Merges(GitLoad):
    """Rewrites many files in a task's worktree and merges them, into a checkout that has edits of its owner's."""

    def __init__(self, project, random):
        super().__init__(project, random)
        self.base = Checkout.create(self.server.folder / "repository", self.files("first") | {"mine.txt": ""})
        self.base.write({"mine.txt": "edited", "draft.txt": "new"})
        self.begin(self.base, "true")
        self.merged = "first"

    def is_writing(self):
        """Git first removes the files that go."""
        return not (self.base.folder / f"src/1-{self.merged}").exists()

    def step(self, number):
        for old in self.work.folder.glob("src/*"):
            old.unlink()
        self.work.write(self.files(number))
        state = self.insist(lambda: self.server.ok("GET", f"/api/tasks/{self.task}/changes"))["state"]
        answer = self.post_and_settle("merge", state=state)

        found = {f"src/{path.name}": path.read_text() for path in self.base.folder.glob("src/*")}
        landed = found == self.files(number)
        assert landed or (answer is None and found == self.files(self.merged))
        self.merged = number if landed else self.merged
        assert self.base.git("status", "--short") == "M mine.txt\n?? draft.txt"
        assert not [*self.base.folder.glob(".git/*.lock"), *self.base.folder.glob(".git/kandev-*")]
        assert (self.work.git("status", "--short") == "") == landed
        self.totals["merges" if answer else "merges cut off and " + ("finished" if landed else "not made")] += 1

    def check(self):
        assert self.merged != "first"
        self.base.git("fsck", "--no-dangling")
        return self.totals


class Restores(GitLoad):
    """Goes back and forth between two turns' files."""

    def __init__(self, project, random):
        super().__init__(project, random)
        base = Checkout.create(self.server.folder / "undone", self.files("first"))
        self.begin(base, "rm src/*; echo second > src/only; git commit -qam Second")
        [turn] = self.server.ok("GET", f"/api/tasks/{self.task}/checkpoints")["checkpoints"]
        second = self.found()
        undo = self.server.ok("POST", f"/api/tasks/{self.task}/checkpoints/{turn['id']}/restore")["checkpoint"]
        self.states = [(turn["id"], self.found()), (undo["id"], second)]

    def found(self):
        files = {path.name: path.read_text() for path in self.work.folder.glob("src/*")}
        return files, self.work.git("rev-parse", "HEAD")

    def is_writing(self):
        """Git removes and writes files in the order of their names."""
        return (self.work.folder / "src/0-").exists() != (self.work.folder / "src/98-").exists()

    def step(self, number):
        (_, before), (checkpoint, wanted) = self.states
        answer = self.post_and_settle(f"checkpoints/{checkpoint}/restore")
        landed = self.found() == wanted
        assert landed or (answer is None and self.found() == before)
        self.states = self.states[::-1] if landed else self.states
        self.totals["restores" if answer else "restores cut off and " + ("finished" if landed else "not made")] += 1

    def check(self):
        assert self.totals["restores"]
        return self.totals


class SlowForge(FakeForge):
    """Slow enough for a kill to fall between a call and its answer."""

    def add_pull(self, sent):
        pull = super().add_pull(sent)
        time.sleep(0.2)
        return pull


class PullRequests(GitLoad):
    """Pushes a change and opens a pull request, again and again. Each is closed once Kandev has confirmed it."""

    def __init__(self, project, random):
        super().__init__(project, random)
        base, self.remote = Checkout.create(self.server.folder / "shipped", {"a": "a"}), self.server.folder / "remote"
        base.git("clone", "--bare", ".", str(self.remote))
        base.git("remote", "add", "origin", str(self.remote))
        self.begin(base, "true")
        self.forge = self.server.cleanup.enter_context(SlowForge("github"))
        settings = {"kind": "github", "url": self.forge.url, "token": self.forge.TOKEN}
        self.server.ok("PUT", f"/api/workspaces/{self.workspace['id']}/forge", **settings)

    def step(self, number):
        wait_for(lambda: self.insist(self.is_settled), "the task to be let go", PATIENCE_SECONDS)
        self.work.write({"a": str(number)})
        answer = self.insist(lambda: self.server.http("POST", f"/api/tasks/{self.task}/pull-request"))
        assert answer.ok or "on its way" in answer.text, answer.text
        branch = self.work.git("branch", "--show-current")
        assert Checkout(self.remote).git("show", f"{branch}:a") == str(number)
        assert sum(pull["state"] == "open" for pull in self.forge.pulls) <= 1
        if answer.ok:
            assert answer.json()["number"] == len(self.forge.pulls)
            self.forge.pulls[-1]["state"] = "closed"
            self.totals["pull requests"] += 1

    def check(self):
        assert len(self.forge.pulls) - self.totals["pull requests"] in (0, 1)
        return self.totals
