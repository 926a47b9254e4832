"""A night's tasks, waiting in Review. Each passes alone, but some break together with an earlier one or conflict."""

import io
import subprocess
import sys
import tarfile
import tempfile

from tests.support.repositories import Checkout
from tests.support.waiting import wait_for

CHECK = """\
import pathlib, runpy, sys

sys.path.insert(0, ".")
for test in sorted(pathlib.Path("tests").glob("*.py")):
    runpy.run_path(str(test))
"""
# The agent's work: `sh work.sh KIND NUMBER`. Run again, after a failure or a conflict, it mends that.
WORK = r"""
n=$2
case $1 in
add)
    printf 'def discount(price):\n    return price - %s\n' $n > shop/offer_$n.py
    printf 'from shop.offer_%s import discount\n\nassert discount(%s) == 0\n' $n $n > tests/offer_$n.py ;;
rename) sed -i 's/def total/def grand_total/' shop/cart_$n.py ;;
call)
    name=$(sed -n 's/^def \(.*\)(.*/\1/p' shop/cart_$n.py)
    printf 'from shop.cart_%s import %s\n\nassert %s([1, 2]) == 3\n' $n $name $name > tests/cart_$n.py ;;
append)
    git add -A; git commit -qm "Log $3"
    git merge -q --no-edit main || { git checkout -q main -- log_$n.txt; git commit -qam "Merge main"; }
    grep -qx "$3" log_$n.txt || echo "$3" >> log_$n.txt ;;
esac
true
"""
PYTHON = f"{sys.executable} -I -S -B"


class ReviewBacklog:
    """`tasks` is in the order of approval. Those of `breaking` and `conflicting` then go back to the agent, which
    mends them, and they wait in Review again. The others are `clean`.
    """

    def __init__(self, project, count=30, breaking=3, conflicting=2, **template):
        self.project, self.server, self.runs = project, project.server, project.script / "test-runs"
        carts = {f"shop/cart_{n}.py": "def total(prices):\n    return sum(prices)\n" for n in range(breaking)}
        logs = {f"log_{n}.txt": "Begin\n" for n in range(max(conflicting, 1))}
        files = {"check.py": CHECK, "shop/__init__.py": "", "tests/shop.py": "import shop\n"}
        self.base = Checkout.create(project.folder, files | carts | logs)
        self.runs.touch()
        (project.script / "work.sh").write_text(WORK)
        self.route = f"/api/workspaces/{project.workspace['id']}"
        command = f'echo "$TASK_ID" >> {self.runs}; {PYTHON} check.py'
        self.server.ok("POST", f"{self.route}/apply-template", agent_id=project.agent, test_command=command, **template)
        self.steps = {step["name"]: step["id"] for step in self.server.ok("GET", f"{self.route}/steps")["steps"]}

        first = [self.start(f"Rename the total of cart {n}", f"rename {n}") for n in range(breaking)]
        first += [self.start(f"Log the sale in log {n}", f"append {n} Sale") for n in range(conflicting)]
        self.breaking = [self.start(f"Test the total of cart {n}", f"call {n}") for n in range(breaking)]
        self.conflicting = [self.start(f"Log the refund in log {n}", f"append {n} Refund") for n in range(conflicting)]
        rest = [self.start(f"Add offer {n}", f"add {n}") for n in range(count - 2 * len(first))]
        self.clean, self.tasks = first + rest, first + rest
        for number, task in enumerate(self.breaking + self.conflicting):
            self.tasks.insert(len(first) + 4 * number, task)

    def start(self, title, work):
        task = self.project.task(title, description=f"[sh sh {self.project.script}/work.sh {work}]")
        self.server.ok("POST", f"/api/tasks/{task}/move", step_id=self.steps["Implement"])
        return task

    def states(self):
        listed = self.server.ok("GET", f"/api/tasks?workspace_id={self.project.workspace['id']}&limit=100")["tasks"]
        return {task["id"]: task["status"]["state"] for task in listed}

    def at_rest(self, seconds=600):
        """Wait until no task goes on by itself, and return each one's state."""

        def rested():
            states = self.states()
            return {"working", "waiting"}.isdisjoint(states.values()) and states

        return wait_for(rested, "every task to come to rest", seconds)

    def approve(self, *tasks):
        for task in tasks:
            assert self.server.http("POST", f"/api/tasks/{task}/approve").status_code == 202

    def test_runs(self):
        return len(self.runs.read_text().split())

    def red_commits(self):
        """Run the tests on every commit that main has, and list those that fail."""
        return [commit for commit in self.base.git("rev-list", "main").split() if not self._passes(commit)]

    def _passes(self, commit):
        files = subprocess.run(["git", "archive", commit], cwd=self.base.folder, capture_output=True, check=True).stdout
        with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(files)) as archive:
            archive.extractall(folder, filter="data")
            return subprocess.run([*PYTHON.split(), "check.py"], cwd=folder, capture_output=True).returncode == 0
