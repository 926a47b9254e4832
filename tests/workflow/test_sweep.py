"""A fault in one part of a background round, or in one of its tasks, holds up no other."""

from datetime import timedelta
from pathlib import Path

import pytest
from django.db import DatabaseError
from django.utils import timezone

from kandev_queue.models import Attachment, Entry, PendingMove
from kandev_workflow import moves
from kandev_workflow.sweep import sweep
from kandev_worktrees.models import Merge
from tests.support.queues import unreadable


def expire_uploads():
    Attachment.objects.update(staged_at=timezone.now() - timedelta(days=2))


def test_a_file_that_cannot_be_deleted_keeps_no_other(board, caplog):
    stuck, _other = board.stage(), board.stage()
    path = Path(Attachment.objects.get(pk=stuck["attachment_id"]).file.path)
    path.unlink()
    (path / "in the way").mkdir(parents=True)
    expire_uploads()
    sweep()
    assert [*Attachment.objects.values_list("pk", flat=True)] == [stuck["attachment_id"]]
    assert "Will try this part again" in caplog.text


def test_the_parts_after_a_database_error_still_run(board):
    session = board.paused_session("removed long ago")
    session.do("cancel")
    Entry.objects.update(removed_at=timezone.now() - timedelta(days=1))
    with unreadable(Merge), pytest.raises(DatabaseError):
        sweep()
    assert not Entry.objects.exists()


def test_a_task_that_cannot_move_keeps_no_other(board, monkeypatch):
    lines = [board.busy_session() for _ in range(2)]
    for line in lines:
        board.move(line, "Review")
    PendingMove.objects.update(created_at=timezone.now() - timedelta(days=2))
    drop, faults = moves.drop_moves, [ValueError]

    def drop_after_one_fault(*arguments):
        if faults:
            raise faults.pop()
        drop(*arguments)

    monkeypatch.setattr(moves, "drop_moves", drop_after_one_fault)
    sweep()
    assert PendingMove.objects.count() == 1
