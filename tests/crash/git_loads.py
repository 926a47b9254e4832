"""Loads that have git write: merges, the merge line and restores."""

import contextlib
from functools import partial

from tests.crash.loads import CUT_OFF, PATIENCE_SECONDS, AimedLoad
from tests.support.repositories import Checkout
from tests.support.waiting import wait_for


def read_or_none(path):
    with contextlib.suppress(FileNotFoundError):
        return path.read_text()


def changes(path):
    """Return a function that says whether the file has changed since now."""
    before = read_or_none(path)
    return lambda: read_or_none(path) != before


class GitLoad(AimedLoad):
    FILES = 400

    def begin(self, base, script):
        self.workspace = workspace = self.server.ok("POST", "/api/workspaces", name="Git", path=str(base.folder))
        self.task = self.server.ok("POST", "/api/tasks", workspace_id=workspace["id"], title="Git")["id"]
        self.session = self.project.session("shell", self.task)
        self.project.add(self.session, script)
        self.project.until(self.session)
        self.work = Checkout(self.server.ok("GET", f"/api/tasks/{self.task}/changes")["folder"])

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

    NAME, PARTS = "merges", ("",)

    def __init__(self, project, random):
        super().__init__(project, random)
        (top := self.server.folder / self.NAME).mkdir()
        self.bases = [Checkout.create(top / part, self.files("first") | {"mine.txt": ""}) for part in self.PARTS]
        for base in self.bases:
            base.write({"mine.txt": "edited", "draft.txt": "new"})
        self.begin(Checkout(top), "true")
        self.works, self.merged = [Checkout(self.work.folder / part) for part in self.PARTS], "first"

    def moments(self):
        moments = {}
        for part, base in zip(self.PARTS, self.bases, strict=True):
            # Git first removes the files that go.
            moments[f"a merge writes {part or 'files'}"] = changes(base.folder / f"src/1-{self.merged}")
            moments[f"a merge has moved {part or 'its base'}"] = changes(base.folder / ".git/refs/heads/main")
        return moments

    def step(self, number):
        for work in self.works:
            for old in work.folder.glob("src/*"):
                old.unlink()
            work.write(self.files(number))
        answer = self.post_and_settle("merge", state=self.get(f"/api/tasks/{self.task}/changes")["state"])

        found = [{f"src/{path.name}": path.read_text() for path in base.folder.glob("src/*")} for base in self.bases]
        landed = all(files == self.files(number) for files in found)
        assert landed or (answer is None and all(files == self.files(self.merged) for files in found)), "all or none"
        self.merged = number if landed else self.merged
        for base, work in zip(self.bases, self.works, strict=True):
            assert base.git("status", "--short") == "M mine.txt\n?? draft.txt"
            assert not [*base.folder.glob(".git/*.lock"), *base.folder.glob(".git/kandev-*")]
            assert (work.git("status", "--short") == "") == landed
        outcome = "" if answer else " cut off and " + ("finished" if landed else "not made")
        self.totals[f"{self.NAME}{outcome}"] += 1

    def check(self):
        self.step("last")
        assert self.merged == "last"
        for base in self.bases:
            base.git("fsck", "--no-dangling")
        return self.totals


class JointMerges(Merges):
    NAME, PARTS, FILES = "merges of two repositories", ("api", "web"), 200


class Landings(AimedLoad):
    """Changes two tasks and approves both, so that the second has to take in the first and be tested with it."""

    def __init__(self, project, random):
        super().__init__(project, random)
        self.base = Checkout.create(self.server.folder / "lined up", {"a": "first", "b": "first"})
        fields = {"name": "Line", "path": str(self.base.folder), "shares": project.shares}
        workspace = self.server.ok("POST", "/api/workspaces", **fields)["id"]
        self.tested = project.script / "tested"
        template = {"agent_id": project.agent, "test_command": f'echo "$(cat a)/$(cat b)" >> {self.tested}; sleep 0.2'}
        self.server.ok("POST", f"/api/workspaces/{workspace}/apply-template", **template)
        self.tasks, self.approved = {}, []
        for name in "ab":
            task = self.server.ok("POST", "/api/tasks", workspace_id=workspace, title=name)["id"]
            project.add(session := project.session("shell", task), "true")
            project.until(session)
            self.tasks[name] = f"/api/tasks/{task}"

    def moments(self):
        first, second = (changes(self.base.folder / name) for name in "ab")
        return {
            "the line tests": changes(self.tested),
            "the line lands its first": first,
            "the line lands its second": second,
        }

    def approve(self, name, message):
        # After a lost answer, it may have landed already.
        answer = self.insist(lambda: self.server.http("POST", f"{self.tasks[name]}/approve", json={"message": message}))
        assert answer.status_code == 202 or "nothing to merge" in answer.text, answer.text

    def has_landed(self, name, message):
        status = self.get(self.tasks[name])["status"]
        if "five times with no result" in status["reason"]:
            self.approve(name, message)
            return False
        assert status["state"] in ("waiting", "working") or self.base.read(name) == message, status
        return status["state"] not in ("waiting", "working")

    def step(self, number):
        for name, route in self.tasks.items():
            Checkout(self.get(f"{route}/changes")["folder"]).write({name: f"{name}{number}"})
            self.approve(name, f"{name}{number}")
            self.approved.append(f"{name}{number}")
        for name in self.tasks:
            wait_for(partial(self.has_landed, name, f"{name}{number}"), "the line", PATIENCE_SECONDS)

    def check(self):
        assert self.approved
        assert sorted(self.base.git("log", "--format=%s").split()) == sorted(["Begin", *self.approved])
        tested = self.tested.read_text().split()
        for commit in self.base.git("rev-list", "main").split()[:-1]:
            assert "/".join(self.base.git("show", f"{commit}:{name}") for name in "ab") in tested
        assert self.base.git("status", "--short") == ""
        return {"landings": len(self.approved), "tests before landings": len(tested)}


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

    def moments(self):
        """Git removes and writes files in the order of their names."""
        first, last = self.work.folder / "src/0-", self.work.folder / "src/98-"
        return {"a restore writes files": lambda: first.exists() != last.exists()}

    def step(self, number):
        (_, before), (checkpoint, wanted) = self.states
        answer = self.post_and_settle(f"checkpoints/{checkpoint}/restore")
        landed = self.found() == wanted
        assert landed or (answer is None and self.found() == before)
        self.states = self.states[::-1] if landed else self.states
        self.totals["restores" if answer else "restores cut off and " + ("finished" if landed else "not made")] += 1

    def check(self):
        # Kills may have cut off every one so far.
        self.step("last")
        assert self.totals["restores"]
        return self.totals
