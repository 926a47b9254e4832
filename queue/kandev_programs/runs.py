"""Runs a workspace's `run_command` in a task's folder."""

import hashlib
from dataclasses import dataclass, field
from typing import cast

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from kandev.core.database import in_database, in_thread
from kandev.core.errors import Conflict
from kandev_programs import ports
from kandev_programs.endings import require_startable
from kandev_programs.host import host
from kandev_programs.programs import Program
from kandev_programs.ptys import Size
from kandev_tasks.models import Task
from kandev_workflow.worktrees.folders import Folder, mark_set_up
from kandev_workflow.worktrees.setting_up import bash, turn_to_set_up

# It writes to a terminal, or most programs would hold their output back. But nobody is at that terminal.
PLAIN = {"TERM": "dumb", "NO_COLOR": "1", "PAGER": "cat", "GIT_PAGER": "cat", "BROWSER": "none"}


class NoRunCommand(Conflict):
    code = "no_run_command"
    message = gettext_lazy("This workspace has no run command. An admin can add one in its settings.")


@dataclass(frozen=True)
class Report:
    command: str
    state: str = "stopped"
    port: int | None = None
    url: str | None = None
    is_exposed: bool = False
    other_ports: list[int] = field(default_factory=list)
    exit_code: int | None = None
    message: str = ""
    log: str = ""


class Run(Program):
    kept_bytes = 64 * 2**10
    is_remembered = True

    def __init__(self, task: Task, user_id: int) -> None:
        super().__init__(task, user_id, Size(120, 40))
        self.key = _key(task)
        self.command = task.workspace.run_command
        self.port: int | None = None
        # Once it has listened. A dev server that reloads keeps its address meanwhile.
        self.has_listened = self.is_exposed = False

    async def run(self, folder: Folder) -> int:
        if folder.setup_command:
            self.say(_("Running the workspace's set-up command in the new worktree."))
            async with turn_to_set_up(folder.path) as is_due:
                if is_due and (code := await self.execute(bash(folder.setup_command), PLAIN, reads=False)):
                    raise Conflict(_("The set-up command failed with exit code %d.") % code)
                await in_database(mark_set_up, self.task_id)
        others = [each for each in host().programs.values() if isinstance(each, Run) and not each.life.done()]
        self.port = ports.free_port(self.task_id, {each.port for each in others if each.port})
        # With an input that stays open: some dev servers exit at its end.
        return await self.execute(bash(self.command), PLAIN | {"PORT": str(self.port), "HOST": "127.0.0.1"})

    async def report(self) -> Report:
        other_ports = await self._look() if self.port and not self.has_listened and not self.ending else []
        log = self.output.text()
        if self.life.done():
            state = "failed" if self.ending == "failed" or self.exit_code else "stopped"
            return Report(self.command, state, exit_code=self.exit_code, message=self.message, log=log)
        if self.ending:
            return Report(self.command, "stopping", self.port, log=log)
        if not self.has_listened:
            return Report(self.command, "starting", self.port, other_ports=other_ports, log=log)
        url = f"http://{host_name(self.task_id)}:{self.port}/"
        return Report(self.command, "running", self.port, url, self.is_exposed, log=log)

    async def _look(self) -> list[int]:
        """Only when somebody asks, so an app that never listens costs nothing. Returns its other ports."""
        assert self.port
        answers = await in_thread(ports.answers, self.port)
        found = await in_thread(ports.listened_on, await self.family())
        if answers:
            self.has_listened, self.is_exposed = True, found.get(self.port, False)
        return sorted(found.keys() - {self.port})


def host_name(task_id: str) -> str:
    """Browsers take any name under localhost to this machine, and send it no cookie of Kandev's or another task's."""
    return f"task-{hashlib.sha256(task_id.encode()).hexdigest()[:12]}.localhost"


def start_app(task: Task, user_id: int) -> tuple[Report, bool]:
    """Also says whether this call started it."""
    own = host()
    if not task.workspace.run_command.strip():
        raise NoRunCommand
    require_startable(task)
    wanted = Run(task, user_id)
    run = own.call(own.start(wanted))
    return own.call(run.report()), run is wanted


def stop_app(task: Task) -> None:
    """Returns once all of it is gone."""
    host().call(host().end_where(lambda program: program.key == _key(task), "stopped"))


def report_on(task: Task) -> Report:
    run = cast(Run | None, host().programs.get(_key(task)))
    return host().call(run.report()) if run else Report(task.workspace.run_command)


def _key(task: Task) -> tuple[str, str]:
    return ("app", task.pk)
