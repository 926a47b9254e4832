"""Holds the programs. They are children of `kandev serve` and end with it, so they have no rows."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine, Hashable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from django.utils.translation import gettext_lazy as _

from kandev.core.database import release_connection
from kandev.core.errors import Conflict
from kandev_worktrees import cleanup

if TYPE_CHECKING:
    from kandev_programs.programs import Program

T = TypeVar("T")
P = TypeVar("P", bound="Program")

# Each holds five file descriptors, of which a process commonly has 1,024.
MAX_PROGRAMS = 64
# A thread that called as the event loop closed would otherwise keep the server from exiting.
CALL_SECONDS = 60


class NotHosted(Conflict):
    code = "several_machines"
    message = _(
        "Terminals and apps need a single `kandev serve`. This server runs with --web-only, so the next request may "
        "reach another machine. Use Shell, or ssh to the task's folder."
    )


class TooManyPrograms(Conflict):
    code = "too_many_programs"
    message = _("The server already runs 64 terminals and apps. Stop an app, or type exit in a terminal.")


class Host:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        # Oldest first.
        self.programs: dict[Hashable, Program] = {}
        self.is_closing = False

    async def start(self, program: P) -> P:
        """Start the program, or return the one that already runs under its key."""
        while (earlier := self.programs.get(program.key)) and not earlier.life.done():
            # It may not have noticed yet, and must not be handed out with the old sandbox.
            if earlier.confinement != program.confinement:
                earlier.end("settings_changed")
            if not earlier.ending:
                return cast(P, earlier)
            await earlier.wait_ended()
        if self.is_closing:
            raise Conflict(_("The server is shutting down."))
        ended = [key for key, each in self.programs.items() if each.life.done()]
        if len(self.programs) - len(ended) >= MAX_PROGRAMS:
            raise TooManyPrograms
        for key in [program.key, *ended[:-MAX_PROGRAMS]]:
            self.programs.pop(key, None)
        # It outlives the request, so it takes none of that request's context.
        program.life = asyncio.create_task(program.live(), context=contextvars.Context())
        self.programs[program.key] = program
        if not program.is_remembered:
            program.life.add_done_callback(lambda life: self._forget(program))
        return program

    def _forget(self, program: "Program") -> None:
        if self.programs.get(program.key) is program:
            del self.programs[program.key]

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the host's event loop from another thread, and wait for its result."""
        release_connection()
        return asyncio.run_coroutine_threadsafe(work, self.loop).result(CALL_SECONDS)

    async def end_where(self, matches: Callable[["Program"], bool], code: str) -> None:
        doomed = list(filter(matches, self.programs.values()))
        for program in doomed:
            program.end(code)
        for program in doomed:
            await program.wait_ended()

    def end_programs_in(self, path: str) -> None:
        self.call(self.end_where(lambda program: program.is_in(path), "folder_removed"))


_host: Host | None = None


def host() -> Host:
    if _host is None:
        raise NotHosted
    return _host


async def keep_hosting() -> None:
    global _host
    _host = own = Host()
    cleanup.before_removal.append(own.end_programs_in)
    try:
        await asyncio.Event().wait()
    finally:
        own.is_closing = True
        cleanup.before_removal.remove(own.end_programs_in)
        await own.end_where(lambda program: True, "shutdown")
