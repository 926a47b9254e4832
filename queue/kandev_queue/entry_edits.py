"""Changes to entries that are waiting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.errors import Invalid
from kandev_queue.attachments import claim
from kandev_queue.errors import CommandStandsAlone, EntryNotFound, MergeDisabled, QueueChanged
from kandev_queue.joined_prompts import can_join, join
from kandev_queue.models import Entry, Receipt
from kandev_queue.prompts import WORKFLOW_NAME, Sender, checked
from kandev_queue.queues import locked_queue
from kandev_queue.shown import ANYTHING, Shown
from kandev_sessions.identity import SessionIdentity

UNDO_FOR = timedelta(minutes=10)
IDS_PER_STATEMENT = 10_000


def update(
    identity: SessionIdentity,
    sender: Sender,
    entry_id: str,
    attachment_ids: Sequence[str] | None,
    shown: Shown = ANYTHING,
    if_content: str | None = None,
    if_attachment_ids: Sequence[str] | None = None,
    **changes: Any,
) -> None:
    with locked_queue(identity) as queue:
        entry = queue.find(entry_id)
        if not entry.sender.same_as(sender):
            raise EntryNotFound
        shown.require_text(queue, entry)
        # A prompt may have been folded in since the caller last saw this entry.
        attached = [file["attachment_id"] for file in entry.attachments]
        if if_content not in (None, entry.content) or if_attachment_ids not in (None, attached):
            raise QueueChanged(_("That prompt has just changed. Save it again."), changed="text")
        if attachment_ids is not None:
            files = {file["attachment_id"]: file for file in entry.attachments}
            added = claim(queue, sender, [key for key in attachment_ids if key not in files])
            files |= {file["attachment_id"]: file for file in added}
            changes["attachments"] = [files[key] for key in dict.fromkeys(attachment_ids)]
        queue.rewrite(entry, checked(replace(entry.prompt, **changes)))


@dataclass(frozen=True)
class Removal:
    entry_ids: list[str]
    # The pause that was lifted when the last entry went, for `restore` to put back.
    lifted_pause: str | None


def discard(identity: SessionIdentity, entry_ids: Sequence[str] | None, shown: Shown) -> Removal:
    """Remove those of these entries that are waiting, or with None all of them."""
    with locked_queue(identity) as queue:
        named = queue.waiting if entry_ids is None else queue.waiting.filter(pk__in=entry_ids)
        chosen = shown.narrow(queue, list(named.only("revision")))
        shown.require_text(queue, *chosen)
        removed = [entry.pk for entry in chosen]
        for start in range(0, len(removed), IDS_PER_STATEMENT):
            queue.soft_delete(queue.waiting.filter(pk__in=removed[start : start + IDS_PER_STATEMENT]))
        return Removal(removed, queue.lift_empty_pause() if removed else None)


def remove(identity: SessionIdentity, entry_id: str, shown: Shown) -> Removal:
    removal = discard(identity, [entry_id], shown)
    if not removal.entry_ids:
        raise EntryNotFound
    return removal


def restore(identity: SessionIdentity, entry_ids: Sequence[str], paused_reason: str = "") -> int:
    with locked_queue(identity) as queue:
        recent = queue.entries.filter(pk__in=entry_ids, removed_at__gt=timezone.now() - UNDO_FOR)
        found = recent.count()
        # The prompt of a step that the task has left stays out, and does not keep the others out.
        wanted = recent.exclude(queued_by=WORKFLOW_NAME, queued_at__lt=queue.task.entered_at)
        restored = wanted.update(state=Entry.State.WAITING, removed_at=None)
        if found != len(set(entry_ids)) or not restored:
            raise EntryNotFound(_("That prompt can no longer be restored."))
        # Not through `pause`, which would notify people of it a second time.
        if paused_reason and queue.state.auto_run:
            queue.set_auto_run(False, paused_reason)
        return restored


def delete_removed_entries() -> None:
    """Delete the removed entries that Undo can no longer restore."""
    # The margin keeps this away from rows that an Undo, under the queue's lock, may still restore.
    Entry.objects.filter(removed_at__lte=timezone.now() - 2 * UNDO_FOR).delete()


def merge(identity: SessionIdentity, sender: Sender, entry_id: str, shown: Shown) -> Entry:
    """Join an entry to the one above it, which survives."""
    with locked_queue(identity) as queue:
        if not queue.settings.merge_enabled:
            raise MergeDisabled
        entry = queue.find(entry_id)
        above = queue.waiting.filter(rank__lt=entry.rank).last()
        if above is None:
            raise Invalid(_("There is no prompt above this one."))
        shown.require_order([above.pk, entry.pk], adjacent=True)
        shown.require_text(queue, above, entry)
        if not (above.sender.same_as(entry.sender) and (entry.sender.is_agent or entry.sender.same_as(sender))):
            raise Invalid(_("Only two of your own prompts, or two from one agent, can be merged."))
        if not can_join(above.prompt, entry.prompt):
            raise CommandStandsAlone
        above.queued_at = max(above.queued_at, entry.queued_at)
        queue.rewrite(above, checked(join(above.prompt, entry.prompt)))
        Receipt.objects.filter(entry_id=entry.pk).update(entry_id=above.pk)
        queue.delete(entry)
        return above


def reorder(identity: SessionIdentity, ordered_ids: Sequence[str], shown: Shown) -> int:
    with locked_queue(identity) as queue:
        ranks = dict(queue.waiting.values_list("pk", "rank"))
        if sorted(ordered_ids) != sorted(ranks):
            raise QueueChanged(changed="order")
        shown.require_order(list(ranks))
        # Reuse the same ranks, so that reserved and removed entries keep their places among them.
        dealt = zip(ordered_ids, ranks.values(), strict=True)
        queue.entries.bulk_update([Entry(pk=pk, rank=rank) for pk, rank in dealt if ranks[pk] != rank], ["rank"], 200)
        return len(ranks)
