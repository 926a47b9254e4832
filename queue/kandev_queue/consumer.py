"""The socket at /ws. docs/socket.md describes its frames."""

import json
import logging
from typing import Any

from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.http import QueryDict
from django.utils import timezone, translation
from django.utils.translation import gettext_lazy as _

from kandev.core.accounts import User
from kandev.core.api import iso, parse_json
from kandev.core.batches import in_batch
from kandev.core.database import ahead_of_writes, in_database
from kandev.core.errors import InternalError, Invalid, Refusal
from kandev.core.responses import Broadcast
from kandev.core.text import UNSTORABLE
from kandev_queue import payloads
from kandev_queue.actions import ACTIONS, AHEAD_OF_WRITES, BATCHED, parse, perform
from kandev_queue.status import Json
from kandev_queue.status_cache import Status
from kandev_queue.subscriptions import SessionSubscription, Subscription, WorkspaceSubscription

logger = logging.getLogger(__name__)

MAX_SUBSCRIPTIONS = 200
SUBSCRIBABLE: dict[str, tuple[payloads.Payload, type[Subscription]]] = {
    "session": (payloads.SessionId(), SessionSubscription),
    "workspace": (payloads.WorkspaceId(), WorkspaceSubscription),
}


class UnknownAction(Refusal):
    code = "UNKNOWN_ACTION"
    message = _("There is no such action.")


class QueueConsumer(AsyncWebsocketConsumer):
    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        self.user: User = scope["user"]
        # Set for a token with a scope, to refuse the actions outside it.
        self.check_action = scope.get("check_action")
        asked = QueryDict(scope["query_string"]).get("language")
        self.language = asked if asked in dict(settings.LANGUAGES) else settings.LANGUAGE_CODE
        self.subscriptions: dict[tuple[str, str], Subscription] = {}

        async def answer_frames() -> Any:
            # Channels would start a task for each frame, and wait for the one thread that every socket shares.
            while (message := await receive())["type"] == "websocket.receive":
                await self.websocket_receive(message)
            return message

        try:
            await super().__call__(scope, answer_frames, send)
        finally:
            # Subscriptions refer back to this consumer, and would keep their statuses until garbage collection.
            while self.subscriptions:
                self.subscriptions.popitem()[1].close()

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        echo: Json = {"id": None, "action": None}
        try:
            frame = parse_json(text_data or bytes_data or "")
            if isinstance(frame, dict):
                echo = {name: frame.get(name) if _echoable(frame.get(name)) else None for name in echo}
            if not isinstance(echo["action"], str) or frame.get("type", "request") != "request":
                raise Refusal(_("A frame is an object with id, type “request”, action and payload."))
            kind, payload = "response", await self.answer(echo["action"], frame.get("payload") or {})
        except Refusal as refusal:
            kind, payload = "error", _describe(refusal, self.language)
        except Exception:
            logger.exception("A socket request failed", extra={"operation": echo["action"]})
            kind, payload = "error", _describe(InternalError(), self.language)
        await self.send_frame(**echo, type=kind, payload=payload)

    async def answer(self, action: str, payload: Any) -> Json:
        if self.check_action:
            await ahead_of_writes(translation.override(self.language)(self.check_action), action, payload)
        if action in ACTIONS:
            run = ahead_of_writes if action in AHEAD_OF_WRITES else in_batch if action in BATCHED else in_database
            return await run(translation.override(self.language)(perform), self.user, action, payload)
        subject, _dot, verb = action.partition(".")
        if subject not in SUBSCRIBABLE or verb not in ("subscribe", "unsubscribe"):
            raise UnknownAction
        shape, subscription = SUBSCRIBABLE[subject]
        fields = parse(shape, payload)
        key = fields[f"{subject}_id"]
        if earlier := self.subscriptions.pop((subject, key), None):
            earlier.close()
        return (
            await self.subscribe(subject, key, subscription(self.user, self.notify)) if verb == "subscribe" else fields
        )

    async def subscribe(self, subject: str, key: str, subscription: Subscription) -> Json:
        if len(self.subscriptions) >= MAX_SUBSCRIPTIONS:
            raise Invalid(_("A socket holds at most 200 subscriptions. Unsubscribe from one first."))
        try:
            result = await subscription.open(key)
        except BaseException:
            subscription.close()
            raise
        self.subscriptions[subject, key] = subscription
        return result

    async def notify(self, action: str, payload: Json) -> None:
        if payload.get("paused_detail"):
            with translation.override(self.language):
                payload = (payload if isinstance(payload, Status) else Status(payload)).in_active_language()
        if isinstance(payload, Status):
            # A status can be most of a megabyte, so it is encoded once for all subscribers.
            if not payload.notification:
                payload.notification = Broadcast(_encode(type="notification", action=action, payload=payload))
            await self.send(payload.notification)
        else:
            await self.send_frame(type="notification", action=action, payload=payload)

    async def send_frame(self, **frame: Any) -> None:
        await self.send(_encode(**frame))


def _encode(**frame: Any) -> str:
    frame["timestamp"] = iso(timezone.now())
    if isinstance(frame.get("payload"), Status):
        status = frame.pop("payload").as_json
        return f'{json.dumps(frame, ensure_ascii=False)[:-1]}, "payload": {status}}}'
    return json.dumps(frame, ensure_ascii=False)


def _echoable(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, str) and len(value) <= 200 and not UNSTORABLE.search(value))


def _describe(refusal: Refusal, language: str) -> Json:
    details = {"details": refusal.details} if refusal.details else {}
    with translation.override(language):
        return {"code": refusal.code, "message": str(refusal.message), **details}
