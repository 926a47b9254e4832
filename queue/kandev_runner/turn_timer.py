"""Keeps time during a sent turn: one that runs too long is ended, and one that falls silent is pointed out."""

import time

from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from kandev.core.events import Event, emit
from kandev.core.wakeups import announce
from kandev_queue.models import Turn
from kandev_queue.session_queue import Queue
from kandev_runner.assignments import cancel_open_turn
from kandev_runner.writer import Writer
from kandev_tasks.workspaces import workspace_topic

SILENT_SECONDS = 20 * 60
SILENT = _("The agent has said nothing for 20 minutes.")


class TurnTimer:
    """Times one turn. Time spent waiting for a person's answer counts as neither work nor silence."""

    def __init__(self, writer: Writer, max_minutes: float | None) -> None:
        self.writer, self.max_minutes = writer, max_minutes
        self.looked_at = self.heard_at = time.monotonic()
        self.worked = 0.0
        self.was_asking = self.is_silent = False

    def reset_silence(self) -> None:
        self.heard_at = time.monotonic()

    @property
    def quiet_seconds(self) -> float:
        return time.monotonic() - self.heard_at

    async def check(self, *, asking: bool) -> None:
        now = time.monotonic()
        if self.was_asking:
            self.heard_at = now
        else:
            self.worked += now - self.looked_at
        self.looked_at, self.was_asking = now, asking
        if self.max_minutes and self.worked >= 60 * self.max_minutes:
            await self.writer.do(cancel_open_turn, Turn.Cancel.TOO_LONG)
        if self.is_silent != (now - self.heard_at >= SILENT_SECONDS):
            self.is_silent = not self.is_silent
            await self.writer.do(_record_silence, self.is_silent)


def _record_silence(queue: Queue, is_silent: bool) -> None:
    Turn.objects.filter(session=queue.session, closed_at=None).update(silent_at=timezone.now() if is_silent else None)
    announce(workspace_topic(queue.task.workspace_id))
    if is_silent:
        emit(Event.STUCK, queue.task, SILENT)
