"""The queue's actions by name, for the socket and REST alike. Each parses, calls one write function and answers."""

import logging
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from typing import Any

from rest_framework.exceptions import ValidationError
from rest_framework.fields import empty

from kandev.core.accounts import User
from kandev.core.api import as_invalid, iso
from kandev.core.errors import InternalError, Refusal
from kandev.core.outages import log_outage
from kandev_queue import (
    admission,
    controls,
    entry_edits,
    payloads,
    plans,
    policy,
    reads,
    status,
    transfer,
    unrecorded_stops,
)
from kandev_queue.prompts import Prompt, Sender
from kandev_queue.shown import ANYTHING, Shown
from kandev_queue.status import Json
from kandev_queue.status_cache import current_status
from kandev_sessions.identity import SessionIdentity, SessionNotFound
from kandev_sessions.models import Session

logger = logging.getLogger(__name__)

Handler = Callable[..., Json]
ACTIONS: dict[str, tuple[payloads.Payload, Handler]] = {}
# These skip the line of writes, so they are answered even while the database is locked.
AHEAD_OF_WRITES = {"message.queue.get", "agent.cancel"}
# These come in bursts and write only rows, so several share one transaction.
BATCHED = {"message.queue.add"}


def action(name: str, shape: type[payloads.Payload] = payloads.Triplet) -> Callable[[Handler], Handler]:
    """Register a handler. It is called with the caller, the identity, and the payload's other fields by name."""

    def register(handler: Handler) -> Handler:
        ACTIONS[name] = shape(), handler
        return handler

    return register


def parse(shape: payloads.Payload, payload: Any) -> Json:
    if type(payload) is dict:
        shape = _narrowed(shape, tuple(name for name in shape.fields if name in payload))
    try:
        return dict(shape.run_validation(payload))
    except ValidationError as error:
        raise as_invalid(error) from None


@lru_cache(maxsize=64)
def _narrowed(shape: payloads.Payload, given: tuple[str, ...]) -> payloads.Payload:
    """Copy a shape without the optional fields that were left out. DRF would raise and catch an exception for each."""
    narrow = type(shape)()
    for name, field in shape.fields.items():
        if name not in given and not field.required and field.default is empty:
            del narrow.fields[name]
    return narrow


def authorize(user: User, session_id: str) -> SessionIdentity:
    """Return the identity that this session has now, if the caller may use it."""
    session = Session.objects.visible_to(user).filter(pk=session_id, kind=Session.Kind.AGENT).first()
    if session is None:
        raise SessionNotFound
    return session.identity


def require(user: User, identity: SessionIdentity) -> SessionIdentity:
    """Check that the task is the caller's. The lock checks that the rest of the identity belongs to that task."""
    if not reads.membership(user.pk, identity.task_id):
        raise SessionNotFound
    return identity


def perform(user: User, name: str, payload: Any) -> Json:
    shape, handler = ACTIONS[name]
    fields = parse(shape, payload)
    identity = SessionIdentity(fields.pop("task_id"), fields.pop("session_id"), fields.pop("session_incarnation_id"))
    context = {"session_id": identity.session_id, "operation": name}
    try:
        return handler(user, require(user, identity), **fields)
    except Refusal as refusal:
        logger.info("Refused", extra=context | {"code": refusal.code})
        raise
    except Exception as error:
        if outage := log_outage(error):
            raise outage from error
        logger.exception("A queue action failed", extra=context)
        raise InternalError from error


def _ids(attachments: list[Json]) -> list[str]:
    return [attachment["attachment_id"] for attachment in attachments]


@action("message.queue.get", payloads.Get)
def get(user: User, identity: SessionIdentity, entry_id: str = "", offset: int = 0) -> Json:
    if entry_id:
        return status.read_entry(identity, entry_id)
    return status.read_status(identity, offset) if offset else current_status(identity).in_active_language()


@action("message.queue.add", payloads.Add)
def add(
    user: User,
    identity: SessionIdentity,
    client_queue_id: str = "",
    after_stop: bool = False,
    shown: Shown = ANYTHING,
    **fields: Any,
) -> Json:
    attachment_ids = _ids(fields.pop("attachments", []))
    prompt = Prompt(Sender.person(user), **fields)
    return admission.admit(identity, prompt, attachment_ids, client_queue_id, after_stop=after_stop, shown=shown)


@action("message.queue.append", payloads.Append)
def append(user: User, identity: SessionIdentity, content: str) -> Json:
    entry, was_append = admission.append(identity, Prompt(Sender.person(user), content))
    return {"entry_id": entry.pk, "was_append": was_append}


@action("message.queue.resend", payloads.Resend)
def resend(user: User, identity: SessionIdentity, message_id: int, shown: Shown = ANYTHING) -> Json:
    return {"entry_id": admission.resend(identity, Sender.person(user), message_id, shown).pk}


@action("message.queue.update", payloads.Update)
def update(user: User, identity: SessionIdentity, entry_id: str, **changes: Any) -> Json:
    attachment_ids = _ids(changes.pop("attachments")) if "attachments" in changes else None
    entry_edits.update(identity, Sender.person(user), entry_id, attachment_ids, **changes)
    return {"entry_id": entry_id}


@action("message.queue.remove", payloads.OneEntry)
def remove(user: User, identity: SessionIdentity, entry_id: str, shown: Shown = ANYTHING) -> Json:
    return {"entry_id": entry_id} | _lifted(entry_edits.remove(identity, entry_id, shown))


@action("message.queue.cancel", payloads.Clear)
def cancel(user: User, identity: SessionIdentity, entry_ids: list[str] | None = None, shown: Shown = ANYTHING) -> Json:
    removal = entry_edits.discard(identity, entry_ids, shown)
    return {"removed": len(removal.entry_ids), "entry_ids": removal.entry_ids} | _lifted(removal)


def _lifted(removal: entry_edits.Removal) -> Json:
    return {"lifted_pause": removal.lifted_pause} if removal.lifted_pause else {}


@action("message.queue.restore", payloads.Restore)
def restore(user: User, identity: SessionIdentity, entry_ids: list[str], paused_reason: str = "") -> Json:
    return {"restored": entry_edits.restore(identity, entry_ids, paused_reason)}


@action("message.queue.merge", payloads.OneEntry)
def merge(user: User, identity: SessionIdentity, entry_id: str, shown: Shown = ANYTHING) -> Json:
    return {"entry_id": entry_edits.merge(identity, Sender.person(user), entry_id, shown).pk}


@action("message.queue.reorder", payloads.Reorder)
def reorder(user: User, identity: SessionIdentity, ordered_ids: list[str], shown: Shown = ANYTHING) -> Json:
    return {"reordered": entry_edits.reorder(identity, ordered_ids, shown)}


@action("message.queue.drain", payloads.AsShown)
def drain(user: User, identity: SessionIdentity, shown: Shown = ANYTHING) -> Json:
    return {"drained": controls.drain(identity, shown)}


@action("message.queue.send_now", payloads.SendNow)
def send_now(
    user: User,
    identity: SessionIdentity,
    scope: str,
    entry_id: str | None = None,
    entry_ids: list[str] | None = None,
    shown: Shown = ANYTHING,
) -> Json:
    return {"dispatched": True, "sent_count": controls.send_now(identity, entry_id, entry_ids, shown)}


@action("message.queue.auto_run.set", payloads.AutoRun)
def set_auto_run(user: User, identity: SessionIdentity, enabled: bool, shown: Shown = ANYTHING) -> Json:
    return {"auto_run": enabled, "dispatched": controls.set_auto_run(identity, enabled, shown)}


@action("message.queue.auto_merge.set", payloads.Switch)
def set_auto_merge(user: User, identity: SessionIdentity, enabled: bool) -> Json:
    return status.describe_policy(identity, *policy.set_auto_merge(identity, enabled))


@action("message.queue.resume_at", payloads.ResumeAt)
def resume_at(user: User, identity: SessionIdentity, at: datetime | None, shown: Shown = ANYTHING) -> Json:
    controls.resume_at(identity, at, shown)
    return {"resume_at": at and iso(at)}


@action("message.queue.approve_plan", payloads.Approval)
def approve_plan(user: User, identity: SessionIdentity, turn_generation: int) -> Json:
    return {"entry_id": plans.approve_plan(identity, Sender.person(user), turn_generation).pk}


@action("message.queue.transfer", payloads.Transfer)
def transfer_to(
    user: User, identity: SessionIdentity, to_session_id: str, to_session_incarnation_id: str, to_task_id: str = ""
) -> Json:
    destination = SessionIdentity(to_task_id or identity.task_id, to_session_id, to_session_incarnation_id)
    return {"transferred": transfer.transfer(identity, require(user, destination))}


@action("agent.cancel", payloads.Stop)
def stop(user: User, identity: SessionIdentity, turn_generation: int | None = None) -> Json:
    outcome = unrecorded_stops.stop_even_if_locked(identity, turn_generation)
    return {"stopped": outcome.stopped} | ({} if outcome.recorded else {"recorded": False})
