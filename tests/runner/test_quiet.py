"""How much a real worker asks of the database, for a turn and while it idles. tests/benchmarks/queries.py has more."""

import asyncio
import contextlib
import sys

import pytest
from django.db.backends.utils import CursorWrapper

from kandev.core import wakeups
from kandev.core.database import in_database
from kandev_runner import file_watch, supervisor, worker, writer
from kandev_tasks.models import AgentProfile, Workspace
from tests.support.project import AGENT
from tests.support.repositories import Checkout

MOST_FOR_A_TURN = 60


@pytest.fixture
def statements(monkeypatch):
    """The SQL that any thread sends through Django."""
    seen, execute = [], CursorWrapper.execute
    monkeypatch.setattr(
        CursorWrapper, "execute", lambda self, sql, *rest: seen.append(sql) or execute(self, sql, *rest)
    )
    return seen


@pytest.fixture
def session(local, tmp_path, settings, monkeypatch):
    # So that no count depends on how long anything takes.
    monkeypatch.setattr(writer, "BATCH_SECONDS", 3600)
    monkeypatch.setattr(file_watch, "FRESH_SECONDS", 3600)
    monkeypatch.setattr("kandev_runner.turn.POLL_SECONDS", 3600)
    monkeypatch.setattr(worker, "IDLE_POLL_SECONDS", 3600)
    settings.WORKTREES = tmp_path / "worktrees"
    repository = Checkout.create(tmp_path / "work", {"a": "a"})
    Workspace.objects.update(path=str(repository.folder), sandbox=False)
    command = [sys.executable, "-I", "-S", str(AGENT), str(tmp_path)]
    return local.session(agent=AgentProfile.objects.create(name="Scripted", command=command))


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@contextlib.asynccontextmanager
async def idle_after_its_turns():
    runner = supervisor.Supervisor("runner")
    await runner.poll()
    [(working, task)] = runner.workers.values()
    try:
        await until(lambda: working.idle_since)
        yield runner, working
    finally:
        task.cancel()
        await asyncio.wait([task])


def test_a_turn_in_a_queue_has_a_budget_of_statements(session, statements):
    for _turn in range(4):
        session.add("[sh date +%N >> a]")

    async def run():
        async with idle_after_its_turns():
            pass

    asyncio.run(run())
    sent = [place for place, sql in enumerate(statements) if sql.startswith('UPDATE "kandev_queue_turn" SET "sent_at"')]
    assert len(sent) == 4
    assert sent[3] - sent[2] <= MOST_FOR_A_TURN, "\n".join(sql[:100] for sql in statements[sent[2] : sent[3]])


def test_an_idle_worker_asks_nothing_and_still_finds_a_turn_whose_wake_up_was_lost(session, statements, monkeypatch):
    session.add("First")
    rests, rest = [], worker.Worker.rest

    async def counted(self):
        rests.append(await rest(self))
        return rests[-1]

    async def run():
        async with idle_after_its_turns() as (runner, working):
            monkeypatch.setattr(worker, "POLL_SECONDS", 0.001)
            monkeypatch.setattr(worker.Worker, "rest", counted)
            working.listener.wake()
            await until(lambda: len(rests) > 3)
            statements.clear()
            rests.clear()
            await until(lambda: len(rests) > 20)
            assert statements == []

            # As from another process, on SQLite.
            with monkeypatch.context() as elsewhere:
                elsewhere.setattr(wakeups, "deliver", lambda topics: None)
                await in_database(session.add, "Second")
            runner.renewed_at = 0
            await runner.poll()
            await until(lambda: any(rests) and working.generation == 2 and working.idle_since)

    asyncio.run(run())
    assert session.sent() == ["First", "Second"]
