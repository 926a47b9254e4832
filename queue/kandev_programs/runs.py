"""Runs a workspace's `run_command` in a task's folder."""

import hashlib
from dataclasses import dataclass, field
from typing import cast

from django.conf import settings
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from kandev.core.database import in_thread
from kandev.core.errors import Conflict, NotFound
from kandev_programs import ports
from kandev_programs.end_reasons import require_startable
from kandev_programs.host import host
from kandev_programs.programs import Program
from kandev_programs.ptys import Size
from kandev_tasks.models import Task
from kandev_worktrees.folders import Folder
from kandev_worktrees.setup import SetupFailed, bash, set_up

# Apps write to a pty, or most would buffer their output. These turn off colours, pagers and prompts.
PLAIN = {"TERM": "dumb", "NO_COLOR": "1", "PAGER": "cat", "GIT_PAGER": "cat", "BROWSER": "none"}
# The one path of an app's host that the proxy keeps for itself.
ENTRANCE = "/.kandev/enter"


class NoRunCommand(Conflict):
    code = "no_run_command"
    message = gettext_lazy("This workspace has no run command. An admin can add one in its settings.")


@dataclass(frozen=True)
class Report:
    command: str
    state: str = "stopped"
    port: int | None = None
    url: str | None = None
    proxy_url: str | None = None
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
        self.name = f"task-{hashlib.sha256(task.pk.encode()).hexdigest()[:12]}"
        # Set once it has listened, and kept while a dev server reloads.
        self.address = ""
        self.is_exposed = False
        # It has a network of its own, into which Kandev passes what comes to its port on loopback.
        self.is_relayed = False

    @property
    def local_origin(self) -> str:
        """Return the app's own origin under localhost, which browsers resolve locally and give separate cookies."""
        return f"http://{self.name}.localhost:{self.port}"

    @property
    def proxy_origin(self) -> str:
        return settings.APP_URL.replace("://", f"://{self.name}.") if settings.APP_URL else ""

    async def run(self, folder: Folder) -> int:
        if folder.setup_command:
            self.show_notice(_("Running the workspace's set-up command in the new worktree."))
            try:
                await set_up(folder, self.token, lambda data: self.show(data.replace(b"\n", b"\r\n")))
            except SetupFailed as error:
                raise Conflict(f"{error} {error.details['hidden']}".strip()) from None
        self.port = ports.free_port(self.task_id, {each.port for each in _runs() if each.port})
        async with folder.executor.published(self.port, f"{self.name}.localhost") as self.is_relayed:
            # Its input stays open, since some dev servers exit at end of file.
            return await self.execute(bash(self.command), PLAIN | {"PORT": str(self.port), "HOST": "127.0.0.1"})

    async def report(self) -> Report:
        other_ports = [] if self.address or self.ending else await self.refresh_address()
        log = self.output.text()
        if self.life.done():
            state = "failed" if self.ending == "failed" or self.exit_code else "stopped"
            return Report(self.command, state, exit_code=self.exit_code, message=self.message, log=log)
        if self.ending:
            return Report(self.command, "stopping", self.port, log=log)
        if not self.address:
            return Report(self.command, "starting", self.port, other_ports=other_ports, log=log)
        urls = f"{self.local_origin}/", f"{self.proxy_origin}/" if self.proxy_origin else None
        return Report(self.command, "running", self.port, *urls, self.is_exposed, log=log)

    async def refresh_address(self) -> list[int]:
        """Record where the app listens, and return its other ports. It runs on demand, so there is no polling."""
        if not self.port or not self.folder:
            return []
        address = await in_thread(ports.listening_address, self.port, self.folder.executor.open_socket)
        found = await in_thread(ports.listened_on, await self.family())
        if address and self.is_relayed:
            self.address = "127.0.0.1"
        elif address:
            self.address, self.is_exposed = address, found.get(self.port, False)
        return sorted(found.keys() - {self.port})


def _runs() -> list[Run]:
    # A copy, since a request's thread may be the one that asks.
    return [each for each in list(host().programs.values()) if isinstance(each, Run) and not each.life.done()]


def run_named(name: str) -> Run:
    if run := next((each for each in _runs() if each.name == name and not each.ending), None):
        return run
    raise NotFound(_("This app is not running. Start it in its task's App tab."))


def start_app(task: Task, user_id: int) -> tuple[Report, bool]:
    """Start the task's app unless it is running. Return its report, and whether this call started it."""
    own = host()
    if not task.workspace.run_command.strip():
        raise NoRunCommand
    require_startable(task)
    wanted = Run(task, user_id)
    run = own.call(own.start(wanted))
    return own.call(run.report()), run is wanted


def stop_app(task: Task) -> None:
    """Stop the task's app, and wait until all of its processes have ended."""
    host().call(host().end_where(lambda program: program.key == _key(task), "stopped"))


def report_on(task: Task) -> Report:
    run = cast(Run | None, host().programs.get(_key(task)))
    return host().call(run.report()) if run else Report(task.workspace.run_command)


def _key(task: Task) -> tuple[str, str]:
    return ("app", task.pk)
