import pytest

from kandev_queue.prompts import Sender
from kandev_sessions.models import Session
from kandev_tasks.models import AgentProfile, Task
from kandev_workflow.moves import request_move
from kandev_workflow.steps import apply_template, save_step
from kandev_worktrees.checkpoints.watcher import Watcher
from kandev_worktrees.folders import prepare_folder
from tests.support.queues import LocalProject, LocalSession
from tests.support.repositories import Checkout
from tests.support.sandboxes import as_agent


class Board(LocalProject):
    """A project whose steps go by name. Where a task is asked for, one of its sessions will do."""

    def step(self, name):
        return self.workspace.steps.get(name=name)

    def set_step(self, name, agent=None, **fields):
        links = {f"{link}_id": self.step(fields.pop(link)).pk for link in ("on_done", "on_failure") if link in fields}
        existing = self.workspace.steps.filter(name=name).first()
        return save_step(self.workspace.pk, existing and existing.pk, name=name, agent=agent, **links, **fields)

    def use_template(self):
        apply_template(self.workspace.pk, self.agent, "make test")

    def other_agent(self, **fields):
        return AgentProfile.objects.create(name="Other", command=["never-started"], **fields)

    def fresh(self, task):
        return Task.objects.get(pk=task.identity.task_id if isinstance(task, LocalSession) else task.pk)

    def move(self, task, name, prompt=""):
        return request_move(self.fresh(task).pk, self.step(name).pk, Sender.person(self.user), prompt)

    def where(self, task):
        return self.fresh(task).step.name

    def history(self, task):
        return list(self.fresh(task).step_changes.values_list("to_step", "moved_by"))

    def current(self, task):
        return LocalSession(self, Session.objects.get(task=self.fresh(task), is_current=True))

    def play(self, task, outcome="completed", **ending):
        """Send and end the current session's turn, and return its prompt."""
        session = self.current(task)
        assert session.send()
        session.finish(outcome, **ending)
        return session.sent()[-1]

    def begin(self, line):
        """Send its turn as the runner does, with a look at the files first."""
        self.checkout(line)
        watcher = Watcher.of(line.identity)
        if look := watcher.look_if_needed():
            watcher.record(look, began=line.generation())
        line.send()
        return watcher

    def work(self, task, script="true", outcome="completed", **ending):
        """Play the current session's turn, in which this script runs."""
        session = self.current(task)
        watcher = self.begin(session)
        as_agent(self.fresh(task), script)
        watcher.record(watcher.look(), ended=session.generation())
        watcher.close()
        session.finish(outcome, **ending)

    def checkout(self, task):
        return Checkout(prepare_folder(self.fresh(task).pk).path)


@pytest.fixture
def board(admin, member, tmp_path, settings):
    settings.WORKTREES = tmp_path / "work trees"
    (tmp_path / "código fonte").mkdir()
    return Board(admin, tmp_path / "código fonte", [member])


@pytest.fixture
def repository(board):
    """The board's folder."""
    files = {"app.py": "one = 1\ntwo = 2\nthree = 3\n", "notes.txt": "notes\n", ".gitignore": ".env\n"}
    return Checkout.create(board.workspace.path, files)
