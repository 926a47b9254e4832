"""Loads that write to a forge: pull requests that a person opens, and the loop from an issue to its merge."""

import itertools
import sys
import time

from kandev_queue.timers import GO_ON
from tests.crash.git_loads import GitLoad, read_or_none
from tests.crash.loads import PATIENCE_SECONDS, AimedLoad
from tests.support.fake_github import FakeGitHub
from tests.support.repositories import Checkout
from tests.support.waiting import wait_for


class SlowForge(FakeGitHub):
    """Slow enough for a kill to fall between a call and its answer."""

    def handle_error(self, request, address):
        # A killed server hangs up.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)

    def add_pull(self, *fields):
        number = super().add_pull(*fields)
        time.sleep(0.2)
        return number

    def comment(self, number, by, *rest, **place):
        made = super().comment(number, by, *rest, **place)
        time.sleep(0.2 * (by == "team"))
        return made


class PullRequests(GitLoad):
    """Pushes a change and opens a pull request, again and again. Each is closed once Kandev has confirmed it."""

    def __init__(self, project, random):
        super().__init__(project, random)
        base, self.remote = Checkout.create(self.server.folder / "shipped", {"a": "a"}), self.server.folder / "remote"
        base.git("clone", "--bare", ".", str(self.remote))
        base.git("remote", "add", "origin", str(self.remote))
        self.begin(base, "true")
        self.forge = self.server.cleanup.enter_context(SlowForge())
        settings = {"kind": "github", "url": self.forge.url, "token": self.forge.TOKEN}
        self.server.ok("PUT", f"/api/workspaces/{self.workspace['id']}/forge", **settings)

    def moments(self):
        before = len(self.forge.pulls)
        return {"the forge takes a person's request": lambda: len(self.forge.pulls) > before}

    def step(self, number):
        wait_for(lambda: self.insist(self.is_settled), "the task to be let go", PATIENCE_SECONDS)
        self.work.write({"a": str(number)})
        answer = self.insist(lambda: self.server.http("POST", f"/api/tasks/{self.task}/pull-request"))
        assert answer.ok or "on its way" in answer.text, answer.text
        branch = self.work.git("branch", "--show-current")
        assert Checkout(self.remote).git("show", f"{branch}:a") == str(number)
        assert sum(pull.state == "open" for pull in [*self.forge.pulls.values()]) <= 1
        if answer.ok:
            assert answer.json()["number"] == len(self.forge.pulls)
            self.forge.set_state(len(self.forge.pulls), "closed")
            self.totals["pull requests"] += 1

    def check(self):
        assert len(self.forge.pulls) - self.totals["pull requests"] in (0, 1)
        return self.totals


class ForgeWithOrigin(SlowForge):
    """Its open pull requests follow the branches of a bare repository."""

    def __init__(self, origin):
        super().__init__()
        self.origin = origin

    def tips(self):
        heads = self.origin.folder / "refs/heads"
        paths = (path for path in heads.rglob("*") if path.is_file() and path.suffix != ".lock")
        return {str(path.relative_to(heads)): (read_or_none(path) or "").strip() for path in paths}

    def _pull(self, pull):
        if pull.state == "open":
            pull.head = self.tips()[pull.branch]
        return super()._pull(pull)


class Shipments(AimedLoad):
    """Takes one issue after another to its merge, in three steps: its request, a round of feedback, and the merge."""

    def __init__(self, project, random):
        super().__init__(project, random)
        self.base = Checkout.create(self.server.folder / "followed", {"a": "a"})
        self.origin = Checkout(self.server.folder / "followed.git")
        self.base.git("clone", "--bare", ".", str(self.origin.folder))
        self.base.git("remote", "add", "origin", str(self.origin.folder))
        self.forge = self.server.cleanup.enter_context(ForgeWithOrigin(self.origin))
        self.workspace = self.server.ok("POST", "/api/workspaces", name="Issues", path=str(self.base.folder))["id"]
        route, forge = f"/api/workspaces/{self.workspace}", {"kind": "github", "url": self.forge.url}
        self.server.ok("PUT", f"{route}/forge", **forge, token=self.forge.TOKEN)
        template = {"agent_id": project.agent, "test_command": "true", "pull_request": True}
        steps = self.server.ok("POST", f"{route}/apply-template", **template)["steps"]
        self.steps = {step["name"]: step["id"] for step in steps}
        self.server.ok("PUT", f"{route}/forge", **forge, watch_label="agent", watch_step_id=self.steps["Implement"])
        self.stages = itertools.cycle([self.label_issue, self.give_feedback, self.merge])
        self.stage, self.task, self.pull = next(self.stages), None, None

    def moments(self):
        forge, tips, count, seen = self.forge, self.forge.tips(), len(self.forge.pulls), len(self.forge.exchanges)
        pushes = {"the loop pushes": lambda: forge.tips() != tips}
        if self.stage == self.label_issue:
            return pushes | {
                "the loop reads an issue": lambda: any("comments" in str(e.route) for e in forge.exchanges[seen:]),
                "the loop opens a request": lambda: len(forge.pulls) > count,
            }
        if self.stage == self.give_feedback:
            return pushes | {"the loop replies": self.replies}
        return {"the loop pulls a merge": (self.base.folder / f"{self.issue}.asked").exists}

    def step(self, number):
        self.stage()
        self.stage = next(self.stages)

    def tasks(self):
        return self.insist(lambda: self.every(f"/api/tasks?workspace_id={self.workspace}&", "tasks"))

    def replies(self):
        return [comment for comment in self.pull.comments if comment.by == "team"]

    def until(self, condition, what):
        return self.wait_until(condition, what, self.task)

    def awaits_review(self):
        return "waits for a review" in self.get(f"/api/tasks/{self.task}")["status"]["reason"]

    def label_issue(self):
        self.issue = len(self.forge.issues) + len(self.forge.pulls) + 1
        title = f"Issue {self.issue}"
        self.forge.label(self.forge.add_issue("team", title, f"[sh touch {self.issue}.asked]"), "team", "agent")
        [self.task] = wait_for(
            lambda: [task["id"] for task in self.tasks() if task["title"] == title], "its task", PATIENCE_SECONDS
        )
        self.until(self.awaits_review, "its pull request")
        [self.pull] = [pull for pull in self.forge.pulls.values() if pull.title == title]

    def give_feedback(self):
        """A comment and a failed check, which may make one round or two."""
        failed, resent = self.pull.head, self.totals["turns sent again by a person"]
        wishes = [f"[sh touch {self.issue}.{kind}]" for kind in ("checked", "reviewed")]
        self.forge.set_status(failed, "ci", "failure", wishes[0])
        self.forge.review(self.pull.number, "colleague", "COMMENT", lines=[("a", 1, wishes[1])])
        passed = {failed}

        def is_answered():
            if (head := self.pull.head) not in passed:
                passed.add(head)
                self.forge.set_status(head, "ci", "success")
            return self.replies() and self.awaits_review()

        self.until(is_answered, "the reply")
        sessions = self.get(f"/api/tasks/{self.task}/sessions")["sessions"]
        said = self.insist(lambda: [self.project.said({"session_id": each["id"]}, "prompt") for each in sessions])
        prompts = [text for text in itertools.chain(*said) if not text.startswith(GO_ON)]
        most = 1 + self.totals["turns sent again by a person"] - resent
        for wish in wishes:
            assert 1 <= sum(wish in text for text in prompts) <= most, prompts

    def merge(self):
        self.origin.git("update-ref", "refs/heads/main", self.pull.head)
        self.pull.commit, self.pull.state = self.pull.head, "merged"
        self.forge.set_state(self.issue, "closed")
        self.until(lambda: self.get(f"/api/tasks/{self.task}")["step_id"] == self.steps["Done"], "the task to be done")
        wait_for(lambda: self.base.git("rev-parse", "main") == self.pull.head, "the pull", PATIENCE_SECONDS)
        assert {path.suffix for path in self.base.folder.glob(f"{self.issue}.*")} == {".asked", ".checked", ".reviewed"}
        assert self.base.git("status", "--short") == ""

    def check(self):
        while self.stage != self.label_issue:
            self.step("last")
        titles = sorted(issue.title for issue in self.forge.issues.values())
        assert sorted(task["title"] for task in self.tasks()) == titles, "an issue has no task, or two"
        assert sorted(pull.title for pull in self.forge.pulls.values()) == titles, "a task has no request, or two"
        assert {sum(each.by == "team" for each in pull.comments) for pull in self.forge.pulls.values()} == {1}
        return {**self.totals, "issues taken to their merge": len(titles)}
