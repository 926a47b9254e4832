"""A move, held at each point from before its lock to before its prompt is sent, against each thing that outdates it."""

from contextlib import suppress
from dataclasses import replace

import pytest
from django.db import connection, transaction

from kandev.core.errors import Conflict, Invalid, NotFound
from kandev_queue.models import Entry, PendingMove, Turn
from kandev_queue.queues import locked_queues
from kandev_sessions.identity import SessionNotFound
from kandev_sessions.models import Session
from kandev_tasks.models import Step, Task, Workspace
from kandev_tasks.workspaces import workspace_topic
from kandev_workflow import transitions
from kandev_workflow.removal import delete_task, delete_workspace
from kandev_workflow.sessions import make_current
from kandev_workflow.steps import delete_step
from tests.support.queues import announcements, every_row
from tests.support.races import Racer

pytestmark = pytest.mark.both_databases

HISTORY = 'INSERT INTO "kandev_workflow_stepchange"'
LAST_WRITE = 'UPDATE "kandev_queue_queuestate"'
EFFECTS = "SELECT 'the effects'"
ENDING_THE_AGENT = r'UPDATE "kandev_sessions_session" SET "ended_at" = %s WHERE'


class Race:
    """A task that is about to go from `left` to `entered`, by way of a pending move or at once."""

    def __init__(self, board, deferred):
        self.board, self.deferred = board, deferred
        self.task, reviewer = board.task(), board.other_agent()
        board.set_step("Review", reviewer, prompt="review")
        board.set_step("Done", board.agent, prompt="wrap up")
        self.entered, self.left = board.session(self.task.pk, reviewer), board.session(self.task.pk)
        self.left.add("first")
        if deferred:
            self.left.send()
            board.move(self.task, "Review")
        self.reborn = []

    def move(self):
        return self.left.finish(generation=1) if self.deferred else self.board.move(self.task, "Review")

    def successor(self):
        self.board.move(self.task, "Done")

    def session_left(self):
        self.reborn = [self.left.recreate()]

    def session_entered(self):
        self.reborn = [self.entered.recreate()]

    def task_again(self):
        delete_task(self.task.pk)
        self.rebuild()

    def workspace_again(self):
        steps, workspace = list(Step.objects.all()), self.board.workspace
        delete_workspace(workspace.pk)
        Workspace.objects.create(pk=workspace.pk, path=workspace.path).members.add(self.board.user)
        Step.objects.bulk_create(steps)
        self.rebuild()

    @transaction.atomic
    def rebuild(self):
        """As like the moved task as can be: the same ids, step and generation."""
        review = self.board.step("Review")
        Task.objects.create(pk=self.task.pk, workspace=review.workspace, step=review, transition_generation=1)
        lines = (self.left, self.entered)
        self.reborn = [self.board.session(self.task.pk, line.agent, line.identity.session_id) for line in lines]

    def assert_only_the_rival_shows(self):
        assert not PendingMove.objects.exists()
        for line in self.reborn:
            assert (line.status("state", "count"), line.starting(), line.sent()) == (("idle", 0), [], [])
            assert Session.objects.get(pk=line.identity.session_id).ended_at is None
        if not self.reborn:
            assert [step for step, _ in self.board.history(self.task)] == ["Review", "Done"]
            assert Session.objects.get(pk=self.left.identity.session_id).ended_at is None
            assert self.left.run_dry() == (["first", "wrap up"] if self.deferred else ["wrap up", "first"])
            assert self.entered.sent() == []


RECREATIONS = ["session_left", "session_entered", "task_again", "workspace_again"]
every_rival = pytest.mark.parametrize("rival", ["successor", *RECREATIONS])


@pytest.fixture(autouse=True)
def published(monkeypatch):
    """What each generation's effects announced. Also puts a statement before them, for a racer to be held at."""
    by_generation = {}

    def finish_move(token, real=transitions.finish_move):
        connection.cursor().execute(EFFECTS)
        with announcements() as by_generation[token.generation]:
            real(token)

    monkeypatch.setattr(transitions, "finish_move", finish_move)
    return by_generation


@pytest.fixture(params=["deferred", "immediate"])
def race(board, request, caplog):
    yield Race(board, request.param == "deferred")
    # A failed effect is only logged.
    assert not [record for record in caplog.get_records("call") if record.levelname == "ERROR"]


def test_with_no_rival_the_effects_happen_after_the_commit(race, published):
    mover, left = Racer(race.move, EFFECTS), Session.objects.filter(pk=race.left.identity.session_id)
    assert (race.board.where(race.task), race.entered.starting(), left.get().ended_at) == ("Review", ["review"], None)
    mover.result()
    assert workspace_topic(race.board.workspace.pk) in published[1]
    assert left.get().ended_at


@every_rival
@pytest.mark.parametrize("point", [HISTORY, LAST_WRITE, ENDING_THE_AGENT], ids=["history", "commit", "ending"])
def test_a_rival_waits_for_a_move_that_holds_the_lock(race, point, rival):
    mover = Racer(race.move, point)
    if point != ENDING_THE_AGENT:
        assert race.board.where(race.task) == "Backlog"
    other = Racer(getattr(race, rival))
    assert other.blocks()
    mover.result()
    other.result()
    race.assert_only_the_rival_shows()


@every_rival
def test_effects_do_nothing_after_a_rival(race, rival, published):
    mover = Racer(race.move, EFFECTS)
    getattr(race, rival)()
    before = every_row()
    mover.result()
    assert (published[1], every_row()) == ([], before)
    race.assert_only_the_rival_shows()


@pytest.mark.parametrize("rival", ["successor", *RECREATIONS[1:]])
def test_the_steps_prompt_is_not_sent_after_a_rival(race, rival):
    race.move()
    generation = race.entered.generation()
    getattr(race, rival)()
    with suppress(SessionNotFound):
        assert not race.entered.send(generation)
    race.assert_only_the_rival_shows()


@pytest.mark.parametrize("rival", ["session_left", "task_again", "workspace_again"])
def test_a_pending_move_dies_with_a_deletion_that_holds_the_lock(board, rival):
    race = Race(board, deferred=True)
    other = Racer(getattr(race, rival), "DELETE FROM")
    mover = Racer(race.move)
    assert mover.blocks()
    other.result()
    with pytest.raises(SessionNotFound):
        mover.result()
    assert board.history(race.task) == []
    race.assert_only_the_rival_shows()


def test_a_newer_move_that_holds_the_lock_takes_the_pending_ones_place(board):
    race = Race(board, deferred=True)
    other = Racer(race.successor, 'INSERT INTO "kandev_queue_pendingmove"')
    mover = Racer(race.move)
    assert mover.blocks()
    other.result()
    mover.result()
    assert (board.history(race.task), race.left.starting()) == ([("Done", "admin")], ["wrap up"])


def test_an_agent_that_a_person_went_back_to_is_not_ended(race):
    mover = Racer(race.move, EFFECTS)
    make_current(race.left.identity)
    mover.result()
    assert Session.objects.get(pk=race.left.identity.session_id).ended_at is None


@pytest.mark.parametrize("field", ["step_id", "generation", "moved_at", "left", "entered"])
def test_a_token_holds_only_while_every_part_of_it_does(board, field):
    race = Race(board, deferred=True)
    token = race.move()
    stale = replace(race.left.identity, session_incarnation_id="earlier") if field in ("left", "entered") else None
    with locked_queues(tasks=[race.task.pk]) as queues:
        assert token.is_latest(queues)
        assert not replace(token, **{field: stale}).is_latest(queues)


def test_a_crash_before_the_commit_leaves_the_turn_and_the_move_whole(board):
    race = Race(board, deferred=True)
    before = every_row()

    def crash(execute, sql, *rest):
        if LAST_WRITE in sql:
            raise SystemExit
        return execute(sql, *rest)

    with connection.execute_wrapper(crash), pytest.raises(SystemExit):
        race.move()
    assert every_row() == before
    race.left.restart()
    assert (board.where(race.task), race.entered.starting()) == ("Review", ["review"])


@pytest.mark.parametrize("first", ["add", "finish"])
def test_an_add_falls_before_or_after_the_end_of_a_turn_and_never_inside(board, first):
    board.set_step("Backlog", on_done="Review")
    board.set_step("Review", prompt="review")
    session = board.busy_session()
    calls = {"add": lambda: session.add("mine"), "finish": session.finish}
    winner = Racer(calls.pop(first), LAST_WRITE)
    loser = Racer(*calls.values())
    assert loser.blocks()
    winner.result()
    loser.result()
    assert session.run_dry()[1:] == (["mine", "review"] if first == "add" else ["review", "mine"])
    assert not Entry.objects.exists()
    assert not Turn.objects.filter(closed_at=None).exists()


@pytest.mark.parametrize("first", ["move", "delete"])
def test_a_step_is_never_deleted_under_a_task_that_enters_it(board, first):
    task, review = board.task(), board.step("Review")
    calls = {"move": lambda: board.move(task, "Review"), "delete": lambda: delete_step(board.workspace.pk, review.pk)}
    winner = Racer(calls.pop(first), HISTORY if first == "move" else "DELETE FROM")
    loser = Racer(*calls.values())
    assert loser.blocks()
    winner.result()
    with pytest.raises(Conflict if first == "move" else Invalid):
        loser.result()
    assert board.where(task) == ("Review" if first == "move" else "Backlog")


@pytest.mark.parametrize("first", ["create", "delete"])
def test_no_task_outlives_a_workspace_that_is_deleted_meanwhile(board, first):
    calls = {"create": board.task, "delete": lambda: delete_workspace(board.workspace.pk)}
    winner = Racer(calls.pop(first), "INSERT INTO|DELETE FROM")
    loser = Racer(*calls.values())
    assert loser.blocks()
    winner.result()
    with suppress(NotFound):
        loser.result()
    assert (Task.objects.count(), Workspace.objects.count()) == (0, 0)
