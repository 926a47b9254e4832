import pytest

from kandev.accounts.changes import set_rights
from kandev.core.wakeups import LEAVERS_TOPIC
from kandev_queue.attachments import delete_unused, readable_by
from kandev_queue.models import PendingMove
from kandev_queue.prompts import Sender
from kandev_workflow.moves import request_move
from kandev_workflow.sweep import sweep_leavers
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
    line = board.busy_line()
    line.add("theirs", by=member, attachments=[board.stage(owner=member)]), line.add("mine")
    request_move(line.identity.task_id, board.step("Review").pk, Sender.person(member), "their move")
    with announcements() as topics:
        leave()
    assert LEAVERS_TOPIC in topics

    sweep_leavers(), delete_unused()
    assert (line.waiting(), PendingMove.objects.count()) == (["mine"], 0)
    assert conversation(line)[-1] == ("theirs", "unsent", "member")
    assert readable_by(board.user).count() == 1

    line.do("resend", message_id=line.prompts().last().pk)
    line.finish(), line.send()
    assert conversation(line)[-1] == ("theirs", "sent", "admin")


def test_a_leavers_prompt_that_is_already_starting_is_not_sent(board, member, leave):
    line = board.line()
    line.add("theirs", by=member), line.add("mine")
    leave()
    assert not line.send()
    assert (conversation(line), line.starting()) == ([("theirs", "unsent", "member")], ["mine"])
