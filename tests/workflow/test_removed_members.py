import pytest

from kandev.accounts.changes import set_rights
from kandev.core.wakeups import REMOVED_MEMBERS_TOPIC
from kandev_queue.attachments import delete_unused, readable_by
from kandev_queue.models import PendingMove
from kandev_queue.prompts import Sender
from kandev_workflow.moves import request_move
from kandev_workflow.sweep import sweep_removed_members
from kandev_workflow.workspaces import update_workspace
from tests.support.queues import announcements


@pytest.fixture(params=["removed", "deactivated"])
def leave(request, board, member):
    if request.param == "removed":
        return lambda: update_workspace(board.workspace, members=[board.user])
    return lambda: set_rights(member, active=False, admin=False, classifies=False)


def conversation(line):
    return [(message.text, message.status, message.sender) for message in line.prompts()]


def test_a_leavers_prompts_are_taken_out_and_kept_as_unsent(board, member, leave):
    session = board.busy_session()
    session.add("theirs", by=member, attachments=[board.stage(owner=member)]), session.add("mine")
    request_move(session.identity.task_id, board.step("Review").pk, Sender.person(member), "their move")
    with announcements() as topics:
        leave()
    assert REMOVED_MEMBERS_TOPIC in topics

    sweep_removed_members(), delete_unused()
    assert (session.waiting(), PendingMove.objects.count()) == (["mine"], 0)
    assert conversation(session)[-1] == ("theirs", "unsent", "member")
    assert readable_by(board.user).count() == 1

    session.do("resend", message_id=session.prompts().last().pk)
    session.finish(), session.send()
    assert conversation(session)[-1] == ("theirs", "sent", "admin")


def test_a_leavers_prompt_that_is_already_starting_is_not_sent(board, member, leave):
    session = board.session()
    session.add("theirs", by=member), session.add("mine")
    leave()
    assert not session.send()
    assert (conversation(session), session.starting()) == ([("theirs", "unsent", "member")], ["mine"])
