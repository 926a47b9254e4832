"""A session that is not an author is never taken for the task's agent, however lately it spoke."""

import pytest
from django.db import IntegrityError

from kandev.workbench.views.tasks import header_of
from kandev_queue.errors import NotAnAuthor
from kandev_queue.prompts import Sender
from kandev_queue.queues import locked_queue
from kandev_sessions.models import Message, Session
from kandev_tasks.models import Task
from kandev_tools.agent_prompts import send_prompt
from kandev_workflow.handover import briefing, hand_over
from kandev_workflow.line_comments import Comment, add_comment
from kandev_workflow.removal import delete_session
from kandev_workflow.sessions import make_current
from kandev_workflow.task_start import usual_agent
from tests.support.inbox import items_of
from tests.support.queues import LocalSession


@pytest.fixture
def author(board):
    return board.session()


def start_review(board, author, agent=None):
    """Its turn has been sent, and it is the task's latest session by every measure."""
    fields = {"kind": "agent", "task": board.fresh(author), "agent": agent or board.agent, "recency": 99}
    reviewer = LocalSession(board, Session.objects.create(role=Session.Role.REVIEWER, **fields))
    reviewer.add("Review it", aside=True)
    assert reviewer.send()
    say(reviewer, "Looks wrong")
    return reviewer


def say(session, text):
    with locked_queue(session.identity) as queue:
        queue.record(Message(kind=Message.Kind.ANSWER, text=text))


def test_prompts_and_line_comments_go_to_the_author(board, author, rf):
    reviewer = start_review(board, author)
    reviewer.finish()
    author.do("auto_run.set", enabled=False)
    board.set_step("Fix", board.agent, prompt="From the step")

    add_comment(board.fresh(author), Sender.person(board.user), Comment("app.py", 1, "From a line"))
    send_prompt(board.session().identity, author.identity.task_id, "From an agent")
    board.move(author, "Review", "With a move")
    board.move(author, "Fix")

    texts = [text.splitlines()[-1] for text in author.waiting()]
    assert texts == ["From the step", "With a move", "From a line", "From an agent"]
    assert reviewer.run_dry() == ["Review it"]
    assert not reviewer.waiting()
    assert header_of(rf.get("/"), board.fresh(author))["talker"].identity == author.identity


def test_a_hand_over_to_the_reviewers_agent_starts_a_new_author(board, author):
    author.add("A"), author.send(), author.add("B"), author.finish("failed")
    reviewer = start_review(board, author, board.other_agent())
    reviewer.finish("failed")
    assert usual_agent(board.workspace) == board.agent.pk

    heir = LocalSession(board, hand_over(author.identity.task_id, reviewer.agent))
    assert heir.identity != reviewer.identity
    assert heir.run_dry() == ["A", "B"]
    assert reviewer.sent() == ["Review it"]
    assert "Looks wrong" not in briefing(heir.identity)


def test_a_reviewers_failed_prompt_is_not_handed_over(board, author):
    reviewer = start_review(board, author)
    heir = LocalSession(board, hand_over(author.identity.task_id, board.other_agent()))
    reviewer.finish("failed")
    assert heir.run_dry() == []


def test_a_reviewers_turn_neither_moves_the_task_nor_answers_its_plan(board, author):
    board.set_step("Backlog", board.agent, on_done="Done")
    start_review(board, author).finish()
    assert board.where(author) == "Backlog"

    Task.objects.update(attention=Task.Attention.PLAN)
    start_review(board, author).finish()
    assert board.fresh(author).attention == Task.Attention.PLAN


def test_home_shows_the_authors_failure_and_last_words(board, author):
    board.set_step("Backlog", board.agent)
    author.add("A"), author.send(), say(author, "Which file?"), author.finish("failed", reason="Broke")
    start_review(board, author).finish()
    [item] = items_of(board.user)
    assert (item.status.reason, item.summary) == ("The last turn failed. Broke", "Which file?")


def test_a_reviewer_never_becomes_current_or_takes_a_queue(board, author):
    reviewer = start_review(board, author)
    with pytest.raises(NotAnAuthor):
        make_current(reviewer.identity)
    with pytest.raises(NotAnAuthor):
        author.transfer(reviewer)
    delete_session(author.identity)
    assert reviewer.status("is_current") == (False,)
    with pytest.raises(IntegrityError):
        Session.objects.update(is_current=True)
