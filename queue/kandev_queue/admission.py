"""How a prompt gets into a queue."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.prepared import write
from kandev_queue import reads
from kandev_queue.attachments import claim
from kandev_queue.errors import AgentsRefused, EntryNotFound, QueueFull, QueueIdConflict
from kandev_queue.joined_prompts import can_fold, can_join, join
from kandev_queue.models import Entry, QueueState, Receipt
from kandev_queue.policy import AutoMerge, with_policy
from kandev_queue.prompts import OPTIONS, Prompt, Sender, checked, excess
from kandev_queue.queues import locked_queue
from kandev_queue.session_queue import Queue
from kandev_queue.shown import ANYTHING, Shown
from kandev_queue.status import describe
from kandev_queue.timers import force_start
from kandev_queue.unfinished import queue_again
from kandev_sessions.identity import SessionIdentity
from kandev_sessions.models import Message
from kandev_tasks.resumption import resume_task

RULE = "\n\n---\n\n"


def admit(
    identity: SessionIdentity,
    prompt: Prompt,
    attachment_ids: Sequence[str] = (),
    client_queue_id: str = "",
    *,
    after_stop: bool = False,
    past_pause: bool = False,
    shown: Shown = ANYTHING,
) -> dict[str, Any]:
    """Add a prompt, and describe the entry that has it. A repeated `client_queue_id` gets the first answer."""

    def accept(queue: Queue, policy: AutoMerge | None) -> dict[str, Any]:
        queue.lift_empty_pause()
        marked = queue.recognise_command(prompt)
        if (after_stop and queue.state.paused_reason == QueueState.Pause.STOPPED) or (
            past_pause and not queue.state.auto_run
        ):
            return _admit_ahead(queue, marked, attachment_ids)
        return _admit(queue, policy, marked, attachment_ids, shown)

    def work(queue: Queue, policy: AutoMerge | None) -> dict[str, Any]:
        if not client_queue_id:
            return accept(queue, policy)
        digest = _digest(prompt, attachment_ids)
        receipt = reads.receipt.first(queue.session.pk, client_queue_id)
        if receipt is None:
            result = accept(queue, policy)
            # A repeat brings its own text, so the receipt needs no copy unless a fold changed it.
            kept = result if result["folded"] else {key: result[key] for key in result.keys() - {"content"}}
            receipt = Receipt(
                session=queue.session,
                client_queue_id=client_queue_id,
                digest=digest,
                entry_id=result["id"],
                result=kept,
            )
            write(receipt)
        # Older receipts of plan prompts were hashed with `await_approval` too.
        elif receipt.digest not in (digest, _digest(prompt, attachment_ids, await_approval=True)):
            raise QueueIdConflict
        return {"content": prompt.content, **receipt.result}

    return with_policy(identity, "add", work)


def _admit(
    queue: Queue, policy: AutoMerge | None, prompt: Prompt, attachment_ids: Sequence[str], shown: Shown
) -> dict[str, Any]:
    admit_sender(queue, prompt.sender, is_command=prompt.is_command)
    superseded, counts = _same_key(queue, prompt), queue.counts()
    if attachment_ids and not superseded:
        _require_room(queue, counts)
    prompt = checked(replace(prompt, attachments=claim(queue, prompt.sender, attachment_ids)))
    tail = queue.tail() if policy and policy.enabled and queue.session.abilities.takes_joined_prompts else None
    folds = tail is not None and can_fold(tail.prompt, prompt) and shown.has_seen(queue, tail)
    if superseded:
        entry = _rewrite_as_new(queue, superseded, prompt)
    elif tail and folds:
        entry = _rewrite_as_new(queue, tail, join(tail.prompt, prompt))
    else:
        _require_room(queue, counts)
        entry = queue.insert(prompt)
        counts[Entry.State.WAITING] += 1
    if queue.start_next():
        counts[Entry.State.WAITING] -= 1
    position = queue.position(entry) if superseded else counts[Entry.State.WAITING]
    return describe(entry, queue.identity, position) | {"folded": folds}


def _admit_ahead(queue: Queue, prompt: Prompt, attachment_ids: Sequence[str]) -> dict[str, Any]:
    """Queue a prompt so that it runs now. It is about the turn that stopped or failed, so the backlog stays held."""
    admit_sender(queue, prompt.sender, is_command=prompt.is_command)
    # The first prompt after Stop gets in even if the queue is full.
    if queue.let_through_ids():
        _require_room(queue, queue.counts())
    entry = queue.insert(checked(replace(prompt, attachments=claim(queue, prompt.sender, attachment_ids))))
    queue.let_through(entry)
    queue.start_next()
    return describe(entry, queue.identity, queue.position(entry)) | {"folded": False}


def append(identity: SessionIdentity, prompt: Prompt) -> tuple[Entry, bool]:
    """Add the text to the sender's last entry, or queue a new one. Return the entry, and whether it was added to."""
    with locked_queue(identity) as queue:
        prompt = queue.recognise_command(checked(prompt))
        admit_sender(queue, prompt.sender, is_command=prompt.is_command)
        queue.lift_empty_pause()
        tail = queue.tail()
        own = tail and tail.sender.same_as(prompt.sender) and can_join(tail.prompt, prompt)
        if tail and own and not excess(joined := join(tail.prompt, prompt, RULE)):
            return _rewrite_as_new(queue, tail, joined), True
        _require_room(queue, queue.counts())
        return queue.insert(prompt), False


def resend(identity: SessionIdentity, sender: Sender, message_id: int, shown: Shown) -> Entry:
    """Put a prompt that did not complete back at the head, and lift the pause (Send again).

    If a person turned Auto-run off, it stays off, and this prompt alone runs.
    """
    with locked_queue(identity) as queue:
        admit_sender(queue, sender)
        unfinished = queue.session.messages.filter(kind=Message.Kind.PROMPT).exclude(status__in=["sent", "completed"])
        message = unfinished.filter(pk=message_id).first()
        # A second click must not run it twice.
        if message is None or message.data.get("resent"):
            raise EntryNotFound(_("That prompt has completed, or has already been sent again."))
        if queue.state.paused_reason or queue.state.resume_at:
            shown.require_hold(queue)
        entry = queue_again(message, Prompt.of_message(message, sender), queue, queue)
        force_start(queue)
        if not (queue.state.auto_run or queue.state.paused_reason):
            queue.let_through(entry)
        else:
            queue.set_auto_run(True)
        return entry


def admit_sender(queue: Queue, sender: Sender, *, is_command: bool = False) -> None:
    """Reset the task's loop limit for a person's prompt. Refuse an agent's where the session takes none."""
    if sender.is_person:
        resume_task(queue.task, answers_plan=queue.session.is_authoring_agent and not is_command)
    elif sender.is_agent and queue.refuses_agents:
        raise AgentsRefused


def _require_room(queue: Queue, counts: Counter[str]) -> None:
    capacity = queue.settings.capacity
    if capacity and (size := counts.total()) >= capacity:
        raise QueueFull(queue_size=size, max=capacity)


def _same_key(queue: Queue, prompt: Prompt) -> Entry | None:
    keyed = queue.waiting.filter(coalesce_key=prompt.coalesce_key) if prompt.coalesce_key else ()
    return next((entry for entry in keyed if entry.sender.same_as(prompt.sender)), None)


def _rewrite_as_new(queue: Queue, entry: Entry, prompt: Prompt) -> Entry:
    entry.queued_at = max(entry.queued_at, timezone.now())
    return queue.rewrite(entry, prompt)


def _digest(prompt: Prompt, attachment_ids: Sequence[str], **more: bool) -> str:
    fields = {name: getattr(prompt, name) for name in Prompt.__dataclass_fields__} | more
    # A change of username must not turn a repeat into a conflict.
    fields["sender"] = {"name": "", "account_id": prompt.sender.account_id, "task_id": prompt.sender.task_id}
    # Nor must a field that older receipts were hashed without.
    for name in ("aside", *OPTIONS):
        if not fields[name]:
            del fields[name]
    request = [fields, list(attachment_ids)]
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
