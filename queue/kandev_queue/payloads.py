"""The shape of each action's payload."""

import json
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.serializers import ValidationError

from kandev.core.api import Choice, Flag, Items, Text, Time, Whole
from kandev.core.text import UNSTORABLE
from kandev_queue import prompts
from kandev_queue.models import QueueState
from kandev_queue.shown import Shown

MAX_ITEM_CHARACTERS = 2000
MAX_IDS = 10_000
MAX_OWN_PROMPTS = 100


class Payload(serializers.Serializer[Any]):
    pass


class Id(Text):
    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=200, trim_whitespace=False, **options)


class Content(Text):
    """Kept byte for byte."""

    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=prompts.MAX_CHARACTERS, allow_blank=True, trim_whitespace=False, **options)


@extend_schema_field({"oneOf": [{"type": "string"}, {"type": "object"}]})
class ContextFile(serializers.Field[Any, Any, Any, Any]):
    """Text, or a small object of plain values. Stored and shown as it came."""

    def to_internal_value(self, data: Any) -> Any:
        parts = [*data, *data.values()] if isinstance(data, dict) else [data]
        if not isinstance(data, str | dict) or not all(isinstance(part, str | int | None) for part in parts):
            raise ValidationError(_("Each item is text, or an object of text, whole numbers and booleans."))
        if len(json.dumps(data, ensure_ascii=False)) > MAX_ITEM_CHARACTERS:
            raise ValidationError(_("Each item holds at most 2,000 characters."))
        if any(isinstance(part, str) and UNSTORABLE.search(part) for part in parts):
            raise ValidationError(_("NUL and lone surrogates are not allowed."))
        return data


@extend_schema_field({"type": "object", "properties": {"ref": {"type": "string"}}, "required": ["ref"]})
class Reference(ContextFile):
    def to_internal_value(self, data: Any) -> Any:
        if not (isinstance(data, dict) and isinstance(data.get("ref"), str)):
            raise ValidationError(_("Each reference is an object with a text “ref”."))
        return super().to_internal_value(data)


class AttachmentId(Payload):
    attachment_id = Id()


class SessionId(Payload):
    session_id = Id()


class WorkspaceId(Payload):
    workspace_id = Id()


class Triplet(Payload):
    task_id = Id()
    session_id = Id()
    session_incarnation_id = Id()


class ShownRow(Payload):
    id = Id()
    revision = Whole()


class ShownStatus(Payload):
    """These members of a status. A whole status will do."""

    starting = Items(child=ShownRow(), max_length=MAX_IDS, required=False)
    entries = Items(child=ShownRow(), max_length=MAX_IDS, required=False)
    client_queue_ids = Items(child=Id(), max_length=MAX_OWN_PROMPTS, required=False)
    turn_generation = Whole(required=False)
    hold_generation = Whole(required=False)
    queue_status_generation = Whole(max_value=2**63 - 1, required=False)

    def validate(self, attrs: dict[str, Any]) -> Shown:
        return Shown.of_status(**attrs)


class AsShown(Triplet):
    shown = ShownStatus(required=False)


class Get(Triplet):
    entry_id = Id(required=False)
    offset = Whole(required=False)


class OneEntry(AsShown):
    entry_id = Id()


class Editable(AsShown):
    content = Content(required=False)
    attachments = Items(child=AttachmentId(), max_length=prompts.MAX_ATTACHMENTS, required=False)
    entity_references = Items(child=Reference(), max_length=prompts.MAX_REFERENCES, required=False)


class Add(Editable):
    client_queue_id = Id(required=False, allow_blank=True)
    coalesce_key = Id(required=False, allow_blank=True)
    model = Id(required=False, allow_blank=True)
    effort = Id(required=False, allow_blank=True)
    plan_mode = Flag(required=False)
    aside = Flag(required=False)
    after_stop = Flag(required=False)
    context_files = Items(child=ContextFile(), max_length=prompts.MAX_CONTEXT_FILES, required=False)


class Update(Editable, OneEntry):
    if_content = Content(required=False)
    if_attachment_ids = Items(child=Id(), max_length=prompts.MAX_ATTACHMENTS, required=False)


class Append(Triplet):
    content = Content()


class Clear(AsShown):
    entry_ids = Items(child=Id(), max_length=MAX_IDS, required=False)


class Restore(Triplet):
    entry_ids = Items(child=Id(), max_length=MAX_IDS, allow_empty=False)
    paused_reason = Choice(QueueState.Pause.values, required=False)


class Reorder(AsShown):
    ordered_ids = Items(child=Id(), max_length=MAX_IDS)


class Resend(AsShown):
    message_id = Whole(max_value=2**63 - 1)


class Stop(Triplet):
    turn_generation = Whole(required=False)


class Switch(Triplet):
    enabled = Flag()


class AutoRun(Switch, AsShown):
    pass


class SendNow(AsShown):
    scope = Choice(["entry", "all"])
    entry_id = Id(required=False)
    entry_ids = Items(child=Id(), max_length=MAX_IDS, required=False)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if ("entry_id" in attrs) != (attrs["scope"] == "entry"):
            raise ValidationError(_("The scope “entry” needs an entry_id, and “all” takes none."))
        return attrs


class ResumeAt(AsShown):
    at = Time(allow_null=True, help_text="Null cancels. A time without an offset is in UTC.")

    def validate_at(self, at: datetime | None) -> datetime | None:
        if at and at > timezone.now() + timedelta(days=366):
            raise ValidationError(_("Choose a time within a year."))
        return at


class Approval(Triplet):
    turn_generation = Whole(help_text="Of the turn that made the plan.")


class Transfer(Triplet):
    to_session_id = Id()
    to_session_incarnation_id = Id()
    to_task_id = Id(required=False)
