"""Clients that keep a server busy through its crashes. Each then checks what became of the work it was promised."""

import collections
import contextlib
import itertools
import re
import threading
import time

import requests
from websockets.exceptions import WebSocketException

from kandev_queue.timers import GO_ON
from tests.support.client import Refused, Socket
from tests.support.fake_arr import MADE_UP_IDS, FakeArr, add_library
from tests.support.ntfy import Ntfy
from tests.support.unattended_run import LIMIT
from tests.support.waiting import wait_for

CUT_OFF = (OSError, requests.RequestException, WebSocketException)
PATIENCE_SECONDS = 600


class Load:
    """Takes step after step: quickly during a `rush`, and otherwise now and then."""

    PAUSE_SECONDS, CALM_SECONDS = 0.2, 6

    def __init__(self, project, random):
        self.project, self.server, self.random = project, project.server, random
        self.over, self.rush = threading.Event(), threading.Event()

    def run(self):
        for number in itertools.count():
            self.rush.wait(self.random.uniform(0, self.CALM_SECONDS))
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


class AimedLoad(Load):
    """Takes one step each time that the killer clears `is_idle`."""

    # The longest that the killer holds back for a step that kills have cut off.
    RESPITE_SECONDS = 10

    def __init__(self, project, random):
        super().__init__(project, random)
        self.is_idle, self.totals = threading.Event(), collections.Counter()
        self.is_idle.set()

    def moments(self):
        """Map the name of each moment in the next step to a quick function that says whether it has come."""
        raise NotImplementedError

    def run(self):
        numbers = itertools.count()
        while not (self.over.wait(0.05) and self.is_idle.is_set()):
            if not self.is_idle.is_set():
                try:
                    self.step(next(numbers))
                finally:
                    self.is_idle.set()

    def get(self, route):
        return self.insist(lambda: self.server.ok("GET", route))

    def wait_until(self, condition, what, *tasks):
        """Wait, and meanwhile press Try now or Retry for each of these tasks' turns that a kill has cut off."""

        def look():
            for task in tasks:
                with contextlib.suppress(Refused, *CUT_OFF):
                    self.help_on(task)
            # Asking without a rest would take the processor from the work.
            return condition() or time.sleep(0.3)

        return wait_for(look, what, PATIENCE_SECONDS)

    def help_on(self, task):
        shown = self.server.ok("GET", f"/api/tasks/{task}")
        if shown["status"]["state"] in ("waiting", "needs_you") and shown["current_session_id"]:
            session = self.project.current_session(task)
            status = self.project.status(session)
            if status["resume_reason"] == "passing_fault":
                self.ask_once("auto_run.set", session, enabled=True)
            elif status["paused_reason"] == "interrupted" and status["unfinished_message_id"]:
                self.totals["turns sent again by a person"] += 1
                self.ask_once("resend", session, message_id=status["unfinished_message_id"])

    def ask_once(self, action, session, **payload):
        socket = Socket(self.server)
        with socket.connection:
            socket.queue(action, session, **payload)


class Prompts(Load):
    """Numbered prompts for one session. It turns Auto-run back on after each interruption, as its owner would."""

    def __init__(self, project, random, name, merging=False):
        super().__init__(project, random)
        # `Limits` has the agent that goes on by itself.
        self.session = project.session(project.add_agent(f"Pauses {name}", on_limit="pause"))
        self.name, self.accepted, self.socket = name, [], None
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
        # A long turn costs nothing, and gives a kill that is aimed elsewhere something to interrupt.
        mark, label = mark if self.rush.is_set() else "[sleep 2]", f"{self.name}#{number}"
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


class Limits(Load):
    """Prompts for an agent that goes on by itself. Every other one meets a usage limit."""

    PAUSE_SECONDS = 2

    def __init__(self, project, random):
        super().__init__(project, random)
        self.session, self.accepted, self.given_up = project.session(project.add_agent("Waits")), [], 0
        self.step(0)

    def keep_going(self):
        """Only a fourth interruption in a row needs a person."""
        status = self.insist(lambda: self.project.status(self.session))
        if not status["auto_run"]:
            assert status["paused_reason"] == "interrupted", status
            self.given_up += 1
            self.turn_on()
        return status

    def turn_on(self):
        self.insist(lambda: Socket(self.server).queue("auto_run.set", self.session, enabled=True))

    def step(self, number):
        if not self.keep_going()["count"]:
            label = f"night#{len(self.accepted)}"
            key = label.replace("#", "-")
            mark = "[sleep 0.5]" if len(self.accepted) % 2 else f"[once {key} {LIMIT}]"
            self.insist(lambda: self.project.add(self.session, f"{label} {mark}", client_queue_id=key))
            self.accepted.append(label)

    def check(self):
        def has_run_dry():
            status = self.keep_going()
            if status["resume_reason"] == "passing_fault":
                # Its longest wait is two minutes.
                self.turn_on()
            return status["state"] == "idle" and not status["count"] and not status["resume_at"]

        wait_for(has_run_dry, "the night's queue to run dry", PATIENCE_SECONDS)
        turns = self.project.messages(self.session, "prompt")
        assert [labels(turn["text"])[0] for turn in turns if not turn["text"].startswith(GO_ON)] == self.accepted
        dropped = 0
        for turn, following in zip(turns, [*turns[1:], {"text": ""}], strict=True):
            if following["text"].startswith(GO_ON):
                assert (turn["status"] != "completed", labels(turn["text"])) == (True, labels(following["text"]))
            else:
                dropped += turn["status"] != "completed"
        assert dropped <= self.given_up, "a turn was cut off, and nothing went on with it"
        received = [labels(text)[0] for text in self.project.prompts() if text.startswith("night#")]
        assert received == [label for label in self.accepted if label in received]
        limits = sum(turn["status"] == "failed" for turn in turns)
        return {"limits": limits, "went on unasked": len(turns) - len(self.accepted), "left for a person": dropped}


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
        # The rule may win every race.
        assert {row["method"] for row in history} - {"manual_classification"} == {"rule"}
        assert {row["state"] for row in history} <= {"routed", "unconfirmed"}
        return {"titles": len(history), "unconfirmed": len(history) - len(routed)}


class Schedules(Load):
    """Schedules that fall due between the kills. Each one's task fails a script, and a real ntfy is told of that."""

    # No cron line runs every few seconds, so the times are put in directly.
    FALL_DUE = """
from datetime import timedelta
from django.utils import timezone
for number, schedule in enumerate(Schedule.objects.all()):
    Schedule.objects.filter(pk=schedule.pk).update(next_run_at=timezone.now() + timedelta(seconds=4 * number))
"""

    def __init__(self, project, random, count):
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
        self.titles = [f"run#{number}" for number in range(count)]
        for title in self.titles:
            self.server.ok("POST", f"{route}/schedules", name=title, title=title, cron="0 0 29 2 *", step_id=step)
        self.server.command("shell", "-v0", "-c", self.FALL_DUE)

    def run(self):
        self.over.wait()

    def check(self):
        def told():
            return labels(self.ntfy.text("crash"))

        def only_counted():
            """A long message ends with the number of those that it has no room for."""
            return sum(map(int, re.findall(r"And (\d+) more", self.ntfy.text("crash"))))

        wait_for(lambda: len(set(self.titles) - set(told())) <= only_counted(), "news of each task", PATIENCE_SECONDS)
        tasks = self.every(f"/api/tasks?workspace_id={self.workspace}&", "tasks")
        assert sorted(task["title"] for task in tasks) == sorted(self.titles)
        repeats = len(told()) + only_counted() - len(tasks)
        totals = {"scheduled tasks": len(tasks), "told twice": repeats, "told as a number only": only_counted()}
        self.ntfy.stop()
        return totals
