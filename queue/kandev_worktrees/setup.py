"""A folder is made ready once, though a prompt, a terminal and the app may all be the first to need it."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

from filelock import Timeout

from kandev.core.database import ahead_of_writes, in_thread
from kandev.core.errors import Conflict
from kandev.core.rounds import failing_alone
from kandev.core.stored_text import joined
from kandev_execution.executors import Executor
from kandev_execution.limit_watch import take_overrun
from kandev_execution.limits import OverLimit
from kandev_execution.mounts import Access
from kandev_execution.output import Output
from kandev_execution.package_cache import fill_cache
from kandev_execution.sandbox import Sandbox
from kandev_execution.shares import KERNEL, SYSTEM, overlaps, real
from kandev_git.file_names import display_name
from kandev_network.task_hosts import LearningGate, gate_for_setup, has_yet_to_learn
from kandev_worktrees import sentences
from kandev_worktrees.ignored_files import begin_setup, end_setup
from kandev_worktrees.kept_files import return_kept_files
from kandev_worktrees.lock_paths import lock_on
from kandev_worktrees.lookups import worktrees_of
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandbox_layout import Layout
from kandev_worktrees.top_files import begin_setup_at_top, end_setup_at_top

if TYPE_CHECKING:
    from kandev_worktrees.folders import Folder

SET_UP, SANDBOX = "set-up", "sandbox"
# The note that lists what was in the home's .cache after the set-up.
SETUP_CACHES = "caches"
# The note that lists the hosts which first runs used in this folder before they failed.
TRIED_HOSTS = "hosts"
SETUP_SECONDS = 30 * 60


class SetupFailed(Conflict):
    """Its details are the end of the `output`, and advice about a path that the sandbox has `hidden`, if it has."""


def bash(script: str) -> list[str]:
    return ["bash", "-e", "-o", "pipefail", "-c", script.replace("\r\n", "\n")]


def delete_locks(folder: str) -> None:
    for purpose in (SET_UP, SANDBOX):
        Path(lock_on(folder, purpose).lock_file).unlink(missing_ok=True)


async def set_up(folder: "Folder", token: str, show: Callable[[bytes], None]) -> None:
    """Run the set-up command unless it has succeeded here, and pass its output to `show` as it comes."""
    async with _locked_for_setup(folder.path):
        worktrees = await ahead_of_writes(lambda: list(Worktree.objects.inside(folder.path)))
        if not any(each.stage == Worktree.Stage.CREATED for each in worktrees):
            return
        worktree, layout = worktrees[0], Layout.of(worktrees[0]).shared
        for each in worktrees:
            await in_thread(begin_setup, each)
        changed_before = await in_thread(begin_setup_at_top, worktree)
        folder = replace(folder, executor=folder.setup_executor or folder.executor)
        folder, learning = await ahead_of_writes(_opened_for_first_run, folder)
        if learning:
            # A retry finds their downloads already there, but the next task will need those hosts too.
            tried = await asyncio.to_thread(layout.read_note, TRIED_HOSTS)
            learning.used.update(dict.fromkeys(tried or ()))
        try:
            await _run_command(folder, token, show)
        except BaseException as error:
            # Before whoever waits for the lock runs it again.
            await asyncio.to_thread(folder.executor.end, token)
            if learning:
                with suppress(OSError):
                    await asyncio.to_thread(layout.write_note, TRIED_HOSTS, list(learning.used))
            if isinstance(error, SetupFailed) and await ahead_of_writes(_lost_open_network, folder):
                raise SetupFailed(joined(" ", error.message, sentences.SETUP_WAS_CONFINED), **error.details) from None
            raise
        finally:
            for each in worktrees:
                await in_thread(end_setup, each)
            await in_thread(end_setup_at_top, worktree, changed_before)
        if learning:
            await in_thread(learning.save_hosts)
        await in_thread(_record_success, worktree)


def _opened_for_first_run(folder: "Folder") -> tuple["Folder", LearningGate | None]:
    """Open the sandbox's network if this is the command's first run on the base's own files."""
    is_untouched = partial(_is_untouched, folder.path)
    sandbox = folder.executor
    if isinstance(sandbox, Sandbox) and (gate := gate_for_setup(sandbox.gate, folder.setup_command, is_untouched)):
        return replace(folder, executor=replace(sandbox, gate=gate)), gate
    return folder, None


def _lost_open_network(folder: "Folder") -> bool:
    """Tell whether this would have been the command's first run, had the folder only the base's own files."""
    gate = folder.executor.gate if isinstance(folder.executor, Sandbox) else None
    return has_yet_to_learn(gate, folder.setup_command) and not _is_untouched(folder.path)


def _is_untouched(folder: str | Path) -> bool:
    return {*Worktree.objects.inside(folder).values_list("on_base_files", flat=True)} == {True}


def _record_success(worktree: Worktree) -> None:
    if isinstance(sandbox := worktree.executor, Sandbox) and sandbox.packages:
        # Somebody may have typed in a terminal during the run. What is typed now waits for this lock.
        with lock_on(worktree.top, SANDBOX), failing_alone("package_cache"):
            layout = Layout.of(worktree).shared
            layout.write_note(SETUP_CACHES, layout.list_caches())
            if _is_untouched(worktree.top):
                fill_cache(sandbox.packages, sandbox.home)
    mark_set_up(worktree.task_id or "")


def mark_set_up(task_id: str) -> None:
    for worktree in worktrees_of(task_id).filter(stage=Worktree.Stage.CREATED):
        return_kept_files(worktree)
    worktrees_of(task_id).filter(stage=Worktree.Stage.CREATED).update(stage=Worktree.Stage.READY, on_base_files=False)


def mark_touched(folder: Path) -> None:
    """Record that a person is about to run commands in a folder that has yet to be set up."""
    with lock_on(folder, SANDBOX):
        Worktree.objects.inside(folder).update(on_base_files=False)


@asynccontextmanager
async def _locked_for_setup(folder: Path) -> AsyncIterator[None]:
    lock = lock_on(folder, SET_UP)
    # Polled, since a thread that waited for it could not be cancelled.
    while True:
        with suppress(Timeout):
            lock.acquire(blocking=False)
            break
        await asyncio.sleep(0.2)
    try:
        yield
    finally:
        lock.release()


async def _run_command(folder: "Folder", token: str, show: Callable[[bytes], None]) -> None:
    output = Output(show)
    try:
        with output.piped() as pipe:
            streams = {"stdin": asyncio.subprocess.DEVNULL, "stdout": pipe, "stderr": pipe}
            command = bash(folder.setup_command)
            process = await folder.executor.spawn(command, folder.path, token, folder.variables, **streams)
            code = await asyncio.wait_for(process.wait(), SETUP_SECONDS)
        if overrun := await take_overrun(process):
            raise OverLimit(overrun)
        if not code:
            return
        failure = sentences.SETUP_FAILED % code
    except TimeoutError:
        failure = str(sentences.SETUP_TIMED_OUT)
    except OSError as error:
        failure = str(error)
    hidden = await in_thread(_hidden_path_advice, folder.executor, folder.setup_command, folder.variables, output.tail)
    raise SetupFailed(failure, hidden=hidden, output=output.tail)


def _hidden_path_advice(executor: Executor, script: str, variables: Mapping[str, str], output: str) -> str:
    """Name a path in a failed set-up's output or script that exists, and that the sandbox hides. Blank if none is."""
    if not isinstance(executor, Sandbox):
        return ""
    expanded = Template(re.sub(r"(?<![\w/])~/", "$HOME/", script)).safe_substitute(variables, HOME=str(Path.home()))
    access = executor.access()
    for path in _paths_in(output + "\n" + expanded.replace('"', "")):
        is_private = not overlaps(path, [*SYSTEM, *KERNEL]) and str(path) not in ("/tmp", "/var/tmp")
        if is_private and access(real(path)) == Access.NONE:
            if path.is_relative_to(variables["WORKSPACE_FOLDER"]):
                text = sentences.HIDDEN_FILE_TO_COPY
            else:
                text = sentences.HIDDEN_PATH_TO_SHARE
            return text % display_name(str(path))
    return ""


def _paths_in(text: str) -> Iterator[Path]:
    """Yield the longest existing path that starts at each slash. One may have spaces in it."""
    for start in re.finditer(r"(?<![\w./:-])/(?=[\w.])", text):
        line = text[start.start() :].partition("\n")[0][:500]
        ends = [found.start() for found in re.finditer(r"[\s'\"\u2019\u201d:;,)]|$", line)]
        if path := next((line[:end] for end in reversed(ends) if os.path.exists(line[:end])), ""):  # noqa: PTH110
            yield Path(path)
