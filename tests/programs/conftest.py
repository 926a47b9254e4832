import contextlib
from pathlib import Path

import psutil
import pytest

from kandev_execution.bubblewrap import sandbox_problem
from tests.support.machine import missing
from tests.support.project import Project
from tests.support.repositories import Checkout


class RepositoryProject(Project):
    """A project in a repository."""

    def __init__(self, server):
        self.checkout = Checkout.create(server.folder / "work", {"notes.txt": "".join(f"{n}\n" for n in range(30))})
        super().__init__(server)

    def set(self, **fields):
        if fields.get("sandbox") and (problem := sandbox_problem()):
            missing(f"a bubblewrap that works: {problem}")
        self.server.ok("PATCH", f"/api/workspaces/{self.workspace['id']}", **fields)

    def running(self, name=None):
        """The processes that stand in this install's worktrees, whoever their parent is by now."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if Path(process.cwd()).is_relative_to(self.server.home) and name in (None, process.name()):
                    found.append(process)
        return found


@pytest.fixture
def workshop(install, tmp_path):
    # Not the shell, the start-up files or the history of whoever runs the tests.
    (tmp_path / "user").mkdir()
    install.env |= {"SHELL": "/bin/bash", "HOME": str(tmp_path / "user"), "KANDEV_SECRET_KEY": "secret-" * 8}
    workshop = RepositoryProject(install.start())
    yield workshop
    install.seen += workshop.running()
    assert "Traceback" not in install.log.read_text()
