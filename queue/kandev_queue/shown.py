"""What the sender of a request had seen of the queue. No action removes, joins or interrupts anything else.

Each check takes rows that were read under the queue's lock, and passes if the request did not name that part.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from django.utils.translation import gettext as _

from kandev_queue.errors import QueueChanged
from kandev_queue.models import Entry, Receipt
from kandev_queue.session_queue import Queue


@dataclass(frozen=True)
class Shown:
    # Each row's id and revision, from the top.
    rows: Mapping[str, int] | None = None
    # The sender's own prompts that no status had listed yet.
    client_queue_ids: Sequence[str] = ()
    turn_generation: int | None = None
    hold_generation: int | None = None
    queue_status_generation: int | None = None

    @classmethod
    def of_status(cls, starting: Sequence[Any] = (), entries: Sequence[Any] | None = None, **members: Any) -> "Shown":
        rows = None if entries is None else {row["id"]: row["revision"] for row in (*starting, *entries)}
        return cls(rows, **members)

    def narrow(self, queue: Queue, entries: Sequence[Entry]) -> list[Entry]:
        """Leave out of "all" the entries that came later."""
        revisions = self._revisions(queue)
        return [entry for entry in entries if revisions is None or entry.pk in revisions]

    def has_seen(self, queue: Queue, *entries: Entry) -> bool:
        revisions = self._revisions(queue)
        return revisions is None or all(revisions.get(entry.pk) == entry.revision for entry in entries)

    def require_text(self, queue: Queue, *entries: Entry) -> None:
        if not self.has_seen(queue, *entries):
            text = _("A prompt has just been edited or added to, so nothing was done. Read it, then try again.")
            raise QueueChanged(text, changed="text")

    def require_order(self, entry_ids: Sequence[str], *, adjacent: bool = False) -> None:
        if self.rows is None:
            return
        places = {entry_id: place for place, entry_id in enumerate(self.rows)}
        steps = [later - earlier for earlier, later in pairwise(places[key] for key in entry_ids if key in places)]
        if (steps != [1] * (len(entry_ids) - 1)) if adjacent else any(step < 0 for step in steps):
            text = _("The order of the prompts has just changed, so nothing was done. Check it, then try again.")
            raise QueueChanged(text, changed="order")

    def require_turn(self, queue: Queue) -> None:
        """Refuse to interrupt a later turn. One that is still starting loses nothing by going back to its place."""
        turn = queue.turn()
        if turn and turn.sent_at and self.turn_generation not in (None, turn.generation):
            text = _("The next turn has just started, and was left to run. Try again to interrupt it.")
            raise QueueChanged(text, changed="turn")

    def require_hold(self, queue: Queue) -> None:
        """Refuse to lift a later pause, Off or timer."""
        state = queue.state
        if (state.resume_at or not state.auto_run) and self.hold_generation not in (None, state.hold_generation):
            text = _("The queue has just been paused or held again, so nothing was done. See why, then try again.")
            raise QueueChanged(text, changed="hold")

    def _revisions(self, queue: Queue) -> Mapping[str, int] | None:
        """Return the revision that the sender saw of each entry, or None if every entry counts as seen.

        A status that is still the latest also covers the entries that it counted but did not list.
        """
        if self.rows is None or self.queue_status_generation == queue.state.status_generation:
            return None
        revisions = dict(self.rows)
        own = Receipt.objects.filter(session=queue.session, client_queue_id__in=self.client_queue_ids).order_by("pk")
        for added in own.values_list("result", flat=True):
            revision = added.get("revision", 0)
            # A fold is the sender's own only if nothing came between it and what they saw.
            if revision == revisions.get(added["id"], -1) + 1:
                revisions[added["id"]] = revision
        return revisions


ANYTHING = Shown()
