"""What checkpoints add between two queued turns, beside a warm `git status`. Run it with `pytest -qs`."""

import statistics
import subprocess
import time

import pytest

from tests.support.repositories import Checkout

TURNS = 15


def gaps(project, session):
    """From the agent's end of each turn to its receipt of the next prompt."""
    seen = len(project.log())
    project.add(
        session, "[hold gate]", *(f"[sh date +%N >> src/0/0; date +%N > new-{n}] [sleep 0.5]" for n in range(9))
    )
    project.touch()
    project.until(session)
    project.untouch("gate")
    log = [line for line in project.log()[seen:] if line["event"] in ("prompt", "end_turn")]
    return [after["at"] - before["at"] for before, after in zip(log[3::2], log[4::2], strict=False)]


def status_times(folder):
    for _ in range(TURNS):
        began = time.perf_counter()
        subprocess.run(["git", "--no-optional-locks", "status"], cwd=folder, check=True, capture_output=True)
        yield time.perf_counter() - began


def fill(project, count):
    repository = Checkout.create(project.folder)
    repository.write({f"src/{number // 50}/{number}": f"line {number}\n" * 40 for number in range(count)})
    repository.git("add", ".")
    repository.git("-c", "gc.auto=0", "commit", "--quiet", "--message", "Begin")
    return repository


@pytest.mark.parametrize("count", [50, 5000])
def test_time_between_turns_in_a_sandbox(project, count):
    fill(project, count)
    session, found = project.session(), {False: [], True: []}
    for sandbox in (False, True) * 2:
        project.server.ok("PATCH", f"/api/workspaces/{project.workspace['id']}", sandbox=sandbox)
        found[sandbox] += gaps(project, session)
    direct, confined = (1000 * statistics.median(found[each]) for each in (False, True))
    print(f"\n{count} files: {direct:.0f} ms without, {confined:.0f} ms with, ratio {confined / direct:.2f}")


@pytest.mark.parametrize("count", [5000, 50_000])
def test_time_between_turns(project, count):
    repository = fill(project, count)
    session, found, status = project.session(), {False: [], True: []}, []
    for saves in (False, True) * 2:
        project.server.ok("PATCH", f"/api/workspaces/{project.workspace['id']}", use_checkpoints=saves)
        found[saves] += gaps(project, session)
        # In the workspace's own folder, so that the worktree's index stays as an agent would have it.
        repository.git("status")
        status += status_times(project.folder)
    off, on, warm = (1000 * statistics.median(each) for each in (found[False], found[True], status))
    print(f"\n{count} files: off {off:.0f} ms, on {on:.0f} ms, git status {warm:.0f} ms, ratio {(on - off) / warm:.2f}")
