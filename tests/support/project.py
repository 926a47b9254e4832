"""A workspace with the scripted agent, on a real server, driven from outside."""

import json
import sys
from pathlib import Path

from tests.support.machine import living_processes
from tests.support.waiting import wait_for

AGENT = Path(__file__).with_name("scripted_agent.py")


def identity_of(session):
    return {
        "task_id": session["task_id"],
        "session_id": session["id"],
        "session_incarnation_id": session["queue_incarnation_id"],
    }


class Project:
    """The admin and the member share it. A `session` here is the triplet that queue actions take."""

    def __init__(self, server, auto_merge=False):
        self.server = server
        self.folder, self.script = server.folder / "work", server.folder / "script"
        self.folder.mkdir(exist_ok=True)
        self.script.mkdir(exist_ok=True)
        (self.script / "agent.jsonl").touch()
        self.command = [sys.executable, "-I", "-S", str(AGENT), str(self.script)]
        # The scripted agent's log and gates, which scripts use too.
        self.shares = [{"path": str(self.script), "writable": True}]
        self.agent = self.add_agent("Scripted")
        self.workspace = server.ok(
            "POST", "/api/workspaces", name="Work", path=str(self.folder), members=["member"], shares=self.shares
        )
        server.ok("PATCH", "/api/settings/queue", auto_merge_enabled=auto_merge)

    def add_agent(self, name, **fields):
        scripted = {"command": self.command, "shares": self.shares}
        return self.server.ok("POST", "/api/agents", name=name, **scripted | fields)["id"]

    def task(self, title="Task", **fields):
        return self.server.ok("POST", "/api/tasks", workspace_id=self.workspace["id"], title=title, **fields)["id"]

    def session(self, agent=None, task=None, **fields):
        route = f"/api/tasks/{task or self.task()}/sessions"
        return identity_of(self.server.ok("POST", route, agent_id=agent or self.agent, **fields))

    def current_session(self, task):
        session_id = self.server.ok("GET", f"/api/tasks/{task}")["current_session_id"]
        sessions = self.server.ok("GET", f"/api/tasks/{task}/sessions")["sessions"]
        return next(identity_of(session) for session in sessions if session["id"] == session_id)

    def add(self, session, *prompts, **fields):
        for prompt in prompts:
            self.server.ok("POST", f"/api/sessions/{session['session_id']}/queue", content=prompt, **session, **fields)

    def busy_session(self, *waiting, gate="gate"):
        """A session whose turn lasts until `touch(gate)`."""
        session, prompt = self.session(), f"[hold {gate}]"
        before = self.prompts().count(prompt)
        self.add(session, prompt, *waiting)
        wait_for(lambda: self.prompts().count(prompt) > before, "the first prompt to reach the agent")
        return session

    def touch(self, name="gate"):
        (self.script / name).touch()

    def untouch(self, name):
        (self.script / name).unlink()

    def status(self, session):
        return self.server.ok("GET", f"/api/sessions/{session['session_id']}/queue")

    def waiting(self, session):
        return [entry["content"] for entry in self.status(session)["entries"]]

    def until(self, session, state="idle"):
        """Wait for a state, and return the status. Idle means that the queue has run dry or is paused."""
        return wait_for(lambda: (status := self.status(session))["state"] == state and status, f"the state {state}")

    def messages(self, session, kind=None):
        found, page = {}, {"cursor": 0, "more": True}
        while page["more"]:
            page = self.server.ok("GET", f"/api/sessions/{session['session_id']}/messages?after={page['cursor']}")
            found |= {message["id"]: message for message in page["messages"]}
        return [message for _, message in sorted(found.items()) if kind in (None, message["kind"])]

    def said(self, session, kind="answer"):
        return [message["text"] for message in self.messages(session, kind)]

    def log(self, event=None):
        lines = map(json.loads, (self.script / "agent.jsonl").read_text().split("\n")[:-1])
        return [line for line in lines if event in (None, line["event"])]

    def prompts(self):
        """What reached the agent, by its own account."""
        return [line["text"] for line in self.log("prompt")]

    def answer(self, session, kind="allow_once", user="admin"):
        """Wait for a permission request, answer it with the option of this kind, and return it."""
        self.until(session, "needs_permission")
        request = self.messages(session, "permission")[-1]
        [option] = [option["id"] for option in request["details"]["options"] if option["kind"] == kind]
        route = f"/api/sessions/{session['session_id']}/permissions/{request['id']}"
        return self.server.ok("POST", route, user, option_id=option, **session)

    def processes(self):
        """The agents and tools that were ever started and are still alive."""
        return list({line.get("child", line["pid"]) for line in self.log()} & set(living_processes()))
