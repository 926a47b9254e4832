"""A load of attempts, of which at most one may land."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.crash.git_loads import changes
from tests.crash.loads import AimedLoad
from tests.support.repositories import Checkout


class Keeps(AimedLoad):
    """Has two attempts made. Then one person merges the first, while another keeps the second and merges that.

    They write different files, so git would take both.
    """

    def __init__(self, project, random):
        super().__init__(project, random)
        self.base = Checkout.create(self.server.folder / "attempted", {"a": "a"})
        self.workspace = self.server.ok("POST", "/api/workspaces", name="Attempts", path=str(self.base.folder))["id"]
        self.is_keeping, self.landed = threading.Event(), []

    def moments(self):
        self.is_keeping.clear()
        return {
            "an attempt is kept": self.is_keeping.is_set,
            "an attempt lands": changes(self.base.folder / ".git/refs/heads/main"),
        }

    def start_attempts(self, number):
        fields = {"workspace_id": self.workspace, "request_id": f"try-{number}", "title": f"Try {number}"}
        fields |= {
            "prompt": f"[sh touch {number}.$(basename $PWD)]",
            "attempts": [{"agent_id": self.project.agent}] * 2,
        }
        self.insist(lambda: self.server.ok("POST", "/api/tasks", **fields))
        listed = self.insist(lambda: self.every(f"/api/tasks?workspace_id={self.workspace}&", "tasks"))
        first, second = (task["id"] for task in listed if task["title"] == fields["title"])
        self.wait_until(lambda: all(map(self.is_ready, (first, second))), "both attempts", first, second)
        return first, second

    def shown(self, task):
        return self.get(f"/api/tasks/{task}")

    def is_ready(self, task):
        return self.shown(task)["status"]["state"] == "ready"

    def post(self, task, verb):
        answer = self.insist(lambda: self.server.http("POST", f"/api/tasks/{task}/{verb}"))
        assert answer.status_code in (200, 409), answer.text
        return answer.ok

    def keep_and_merge(self, task, after_seconds):
        time.sleep(after_seconds)
        self.is_keeping.set()
        is_kept = self.post(task, "keep")
        self.post(task, "merge")
        return is_kept

    def step(self, number):
        tasks = first, second = self.start_attempts(number)
        folders = {task: Checkout(self.get(f"/api/tasks/{task}/changes")["folder"]).folder for task in tasks}
        with ThreadPoolExecutor() as other_person:
            keeping = other_person.submit(self.keep_and_merge, second, self.random.uniform(0, 1))
            self.post(first, "merge")

        def one_is_left_and_merged():
            left = [task for task in tasks if not self.shown(task)["archived_at"]]
            assert left, "both were archived"
            # The checkout may hold the files of a merge that was killed and has yet to be taken back.
            if any(name.startswith(f"{number}.") for name in self.base.git("ls-tree", "--name-only", "main").split()):
                return len(left) == 1 and left[0]
            # A kill has undone the merge, so both people try again.
            for task in left:
                self.post(task, "merge")
            return None

        winner = self.wait_until(one_is_left_and_merged, "one attempt to land and the other to be archived")
        assert (winner == second) or not keeping.result(), "another than the kept one has landed"
        [loser] = set(tasks) - {winner}
        assert not self.post(loser, "merge")
        assert (folders[loser] / f"{number}.{folders[loser].name}").exists(), "the other's work is lost"
        self.landed.append(f"{number}.{folders[winner].name}")
        self.totals["attempts kept by a person" if winner == second else "attempts kept by their merge"] += 1

    def check(self):
        assert self.landed
        assert self.base.git("ls-tree", "--name-only", "main").split() == sorted(["a", *self.landed])
        assert self.base.git("status", "--short") == ""
        return self.totals
