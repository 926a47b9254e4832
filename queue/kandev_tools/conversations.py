"""A task's conversation, in pieces that fit in a model's context."""

from typing import Any

from django.db.models import QuerySet
from django.db.models.functions import Left, Length

from kandev.core.errors import NotFound
from kandev.core.terminal import plain
from kandev_sessions.models import Message
from kandev_tasks.models import Task

Json = dict[str, Any]
Kind = Message.Kind

PAGE_CHARACTERS = 20_000
MESSAGE_CHARACTERS = 2000
PAGE_MESSAGES = 60


def latest_messages(task: Task, before: int) -> Json:
    messages = _messages(task).filter(pk__lt=before) if before else _messages(task)
    # One answer may be two million characters long.
    starts = messages.defer("text", "data").annotate(start=Left("text", MESSAGE_CHARACTERS), length=Length("text"))
    page: list[Json] = []
    room = PAGE_CHARACTERS
    for message in starts.order_by("-pk")[: PAGE_MESSAGES + 1]:
        room -= len(message.start)
        if room < 0 or len(page) == PAGE_MESSAGES:
            return {"messages": page[::-1], "before": page[-1]["id"]}
        page.append(_describe(message) | {"text": plain(message.start), "is_cut": message.length > MESSAGE_CHARACTERS})
    return {"messages": page[::-1], "before": None}


def one_message(task: Task, message_id: int, offset: int) -> Json:
    message = _messages(task).filter(pk=message_id).first()
    if message is None:
        raise NotFound("This task has no message with that id.")
    data = message.data
    answers = [f"{name}: {value}" for name, value in data.get("values", {}).items()]
    text = plain("\n\n".join(filter(None, [message.text, data.get("input"), data.get("output"), *answers])))
    end = offset + PAGE_CHARACTERS
    return _describe(message) | {"text": text[offset:end], "offset": end if end < len(text) else None}


def _messages(task: Task) -> QuerySet[Message]:
    kinds = [Kind.PROMPT, Kind.ANSWER, Kind.TOOL, Kind.PERMISSION, Kind.NOTICE]
    return Message.objects.filter(session__task=task, kind__in=kinds).select_related("session__agent")


def _describe(message: Message) -> Json:
    author = {Kind.PROMPT.value: message.sender, Kind.NOTICE.value: "Kandev"}.get(message.kind, message.session.agent)
    return {"id": message.pk, "kind": message.kind, "from": str(author), "status": message.status}
