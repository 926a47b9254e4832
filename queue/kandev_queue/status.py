"""What clients are told about a queue."""

import json
from dataclasses import asdict
from functools import partial
from typing import Any

from django.db.models import Count, IntegerField, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce

from kandev.core.api import iso
from kandev.core.stored_text import translated
from kandev.core.text import new_id
from kandev_queue import reads
from kandev_queue.errors import EntryNotFound
from kandev_queue.holds import Hold, why_held
from kandev_queue.models import Entry, Receipt
from kandev_queue.policy import AutoMerge, with_policy
from kandev_queue.prompts import OPTIONS
from kandev_queue.read_view import viewed_queue
from kandev_queue.session_queue import LIVE, Queue
from kandev_queue.unfinished import unfinished_prompt
from kandev_sessions.identity import SessionIdentity
from kandev_tasks.models import Task

# Tells a client that this is another process than before.
EPOCH = new_id()

# Below the 1 MiB that common WebSocket clients accept by default.
BUDGET_BYTES = 900_000
PREVIEW_CHARACTERS = 500

Json = dict[str, Any]


def describe(entry: Entry, identity: SessionIdentity, position: int) -> Json:
    metadata = ("entity_references", "context_files", "coalesce_key", "sender_task_id", "aside", *OPTIONS)
    return {
        "id": entry.pk,
        "session_id": identity.session_id,
        "task_id": identity.task_id,
        "position": position,
        "revision": entry.revision,
        "content": entry.content,
        "model": entry.model,
        "plan_mode": entry.plan_mode,
        "attachments": entry.attachments,
        "metadata": {name: value for name in metadata if (value := getattr(entry, name))},
        "queued_at": iso(entry.queued_at),
        "queued_by": entry.queued_by,
    }


def describe_policy(identity: SessionIdentity, policy: AutoMerge | None, generation: int) -> Json:
    ordering = asdict(identity) | {
        "queue_status_epoch": EPOCH,
        "queue_status_generation": generation,
        "auto_merge_available": policy is not None,
    }
    if policy is None:
        return ordering
    return ordering | {
        "auto_merge": policy.enabled,
        "auto_merge_source": policy.source,
        "auto_merge_revision": policy.revision,
    }


def read_status(identity: SessionIdentity, offset: int = 0) -> Json:
    status = with_policy(identity, "status", partial(describe_queue, offset=offset), viewed_queue)
    return status | {"paused_detail": translated(status["paused_detail"])}


def describe_queue(queue: Queue, policy: AutoMerge | None, offset: int = 0) -> Json:
    identity = queue.identity
    page = list(queue.waiting[offset : offset + reads.PAGE]) if offset else reads.first_page(queue.session.pk)
    count = queue.counts()[Entry.State.WAITING] if offset or len(page) == reads.PAGE else len(page)
    starting = [describe(entry, identity, 0) for entry in reads.reserved(queue.session.pk)]
    fitted = _fit(starting + [describe(entry, identity, place) for place, entry in enumerate(page, offset + 1)])
    entries = fitted[len(starting) :]
    unfinished = unfinished_prompt(queue) if queue.state.paused_reason else None
    return describe_policy(identity, policy, queue.state.status_generation) | {
        "entries": entries,
        "starting": fitted[: len(starting)],
        "count": count,
        "next_offset": offset + len(entries) if offset + len(entries) < count else None,
        "max": queue.settings.capacity,
        "merge_enabled": queue.settings.merge_enabled,
        "auto_run": queue.state.auto_run,
        "paused_reason": queue.state.paused_reason or None,
        "paused_detail": queue.state.coded_detail,
        "unfinished_message_id": unfinished and unfinished.pk,
        "resume_at": queue.state.resume_at and iso(queue.state.resume_at),
        "resume_reason": queue.state.resume_reason or None,
        "limit_resets_at": queue.state.limit_resets_at and iso(queue.state.limit_resets_at),
        "hold": describe_hold(why_held(queue)),
        "turn_generation": queue.state.turn_generation,
        "hold_generation": queue.state.hold_generation,
        "state": queue.session.state,
        "is_current": queue.session.is_current,
        "is_shell": queue.session.is_shell,
        "is_archived": queue.task.archived_at is not None,
    }


def describe_hold(hold: Hold | None) -> Json | None:
    return {"reason": hold.reason.value, "session_id": hold.session_id} if hold else None


def _fit(entries: list[Json]) -> list[Json]:
    """Return the entries whole if they fit in the budget. Otherwise shorten the long ones, and keep as many as fit."""
    if _size(entries) <= BUDGET_BYTES:
        return entries
    fitted, room = [], BUDGET_BYTES
    for entry in entries:
        if _size(entry) > 4 * PREVIEW_CHARACTERS:
            entry = entry | {"content": entry["content"][:PREVIEW_CHARACTERS], "metadata": {}, "truncated": True}
        room -= _size(entry) + len(", ")
        if room < 0:
            break
        fitted.append(entry)
    return fitted


def _size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode())


def read_entry(identity: SessionIdentity, entry_id: str) -> Json:
    """Describe one entry in full, even if a status shortened it."""
    with viewed_queue(identity) as queue:
        entry = queue.entries.filter(pk=entry_id, state__in=LIVE).first()
        if entry is None:
            raise EntryNotFound
        return describe(entry, identity, queue.position(entry) if entry.state == Entry.State.WAITING else 0)


def read_receipt(identity: SessionIdentity, client_queue_id: str) -> Json:
    """Describe what has become of one `add`, through folds, merges and transfers."""
    with viewed_queue(identity) as queue:
        # One statement, since a transferred entry is sent under another session's lock.
        entry = Entry.objects.filter(pk=OuterRef("entry_id"), state__in=LIVE)
        receipt = (
            Receipt.objects.filter(session=queue.session, client_queue_id=client_queue_id)
            .annotate(entry_state=Subquery(entry.values("state")), entry_session=Subquery(entry.values("session")))
            .select_related("turn")
            .first()
        )
        if receipt is None:
            raise EntryNotFound
        turn = receipt.turn
        return {
            "entry_id": receipt.entry_id,
            "session_id": turn.session_id if turn else receipt.entry_session,
            "state": "sent" if turn else receipt.entry_state or "removed",
            "turn": turn
            and {"session_id": turn.session_id, "generation": turn.generation, "outcome": turn.outcome or None},
        }


def with_prompt_counts(tasks: QuerySet[Task]) -> QuerySet[Task]:
    """Annotate each task with `queued_prompt_count`: the waiting entries of all of its sessions."""
    waiting = Entry.objects.filter(session__task=OuterRef("pk"), state=Entry.State.WAITING).order_by()
    counted = waiting.values("session__task").annotate(count=Count("pk")).values("count")
    return tasks.annotate(queued_prompt_count=Coalesce(Subquery(counted), 0, output_field=IntegerField()))
