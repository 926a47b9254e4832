"""The socket at /ws/terminal. docs/socket.md describes its frames."""

import asyncio
import json
from typing import Any

from django.conf import settings
from django.http import QueryDict
from django.utils import timezone, translation
from django.utils.translation import gettext as _
from rest_framework import serializers

from kandev.core.api import Text, Whole, iso, parse_json
from kandev.core.database import ahead_of_writes
from kandev.core.errors import NotFound, Refusal
from kandev_programs.either import until_either
from kandev_programs.end_reasons import require_startable
from kandev_programs.host import host
from kandev_programs.ptys import Size
from kandev_programs.terminals import AHEAD, Terminal, Viewer
from kandev_queue.actions import parse
from kandev_queue.consumer import UnknownAction
from kandev_queue.payloads import Payload
from kandev_tasks.models import Task

MAX_CELLS = 1000


class Opening(Payload):
    task_id = Text(max_length=64)
    columns = serializers.IntegerField(min_value=2, max_value=MAX_CELLS, default=80)
    rows = serializers.IntegerField(min_value=1, max_value=MAX_CELLS, default=24)
    acknowledges = serializers.BooleanField(default=False)


class Resize(Payload):
    columns = Whole(min_value=2, max_value=MAX_CELLS)
    rows = Whole(min_value=1, max_value=MAX_CELLS)


class Drawn(Payload):
    count = Whole()


OPENING, RESIZE, DRAWN = Opening(), Resize(), Drawn()


class TerminalSocket:
    terminal: Terminal
    acknowledges: bool

    def __init__(self, scope: Any, receive: Any, send: Any) -> None:
        self.scope, self.receive, self.send = scope, receive, send
        self.query = QueryDict(scope["query_string"])
        asked = self.query.get("language")
        self.language = asked if asked in dict(settings.LANGUAGES) else settings.LANGUAGE_CODE

    async def serve(self) -> None:
        translation.activate(self.language)
        await self.receive()
        await self.send({"type": "websocket.accept"})
        try:
            wanted = await ahead_of_writes(translation.override(self.language)(self.admit))
            self.terminal = await host().start(wanted)
        except Refusal as refusal:
            await self.refuse(refusal)
            await self.send({"type": "websocket.close", "code": 1000})
            return
        with self.terminal.viewing(self.scope["sign_in"]) as viewer:
            await until_either(self.listen(viewer), self.show(viewer))

    def admit(self) -> Terminal:
        if check_action := self.scope["check_action"]:
            check_action("terminal.open", {})
        fields, user = parse(OPENING, self.query.dict()), self.scope["user"]
        task = Task.objects.visible_to(user).select_related("workspace").filter(pk=fields["task_id"]).first()
        if task is None:
            raise NotFound
        require_startable(task)
        self.acknowledges = fields["acknowledges"]
        return Terminal(task, user.pk, Size(fields["columns"], fields["rows"]), self.scope["sign_in"])

    async def listen(self, viewer: Viewer) -> None:
        while (message := await self.receive())["type"] == "websocket.receive":
            try:
                if message.get("bytes") is not None:
                    self.terminal.type(viewer, message["bytes"])
                else:
                    self.handle_action(viewer, parse_json(message["text"]))
            except Refusal as refusal:
                await self.refuse(refusal)

    def handle_action(self, viewer: Viewer, frame: Any) -> None:
        match frame:
            case {"action": "terminal.resize", "payload": payload}:
                self.terminal.resize(viewer, Size(**parse(RESIZE, payload)))
            case {"action": "terminal.drawn", "payload": payload}:
                self.terminal.drawn(viewer, parse(DRAWN, payload)["count"])
            case {"action": "terminal.close"}:
                self.terminal.end("stopped")
            case _:
                raise UnknownAction(_("There is no such action. Keys go in binary frames."))

    async def show(self, viewer: Viewer) -> None:
        terminal, output = self.terminal, self.terminal.output

        def wake(life: asyncio.Task[None]) -> None:
            viewer.woken.set()

        terminal.life.add_done_callback(wake)
        try:
            while not terminal.life.done() or viewer.position != output.end:
                if viewer.undrawn >= AHEAD and not terminal.life.done():
                    await self.wait(viewer)
                elif viewer.position is None or viewer.position < output.start:
                    await self.replay(viewer)
                elif viewer.size != terminal.size:
                    viewer.size = terminal.size
                    await self.notify("terminal.resized", **terminal.size._asdict())
                elif viewer.position < output.end:
                    data, viewer.position = output.since(viewer.position), output.end
                    await self.send_output(viewer, data)
                else:
                    await self.wait(viewer)
        finally:
            terminal.life.remove_done_callback(wake)
        # A page that is told nothing comes back to the restarted server by itself.
        if terminal.ending != "shutdown":
            ending = {"reason": terminal.ending, "message": terminal.message, "exit_code": terminal.exit_code}
            await self.notify("terminal.ended", **ending)
            await self.send({"type": "websocket.close", "code": 1000})

    async def wait(self, viewer: Viewer) -> None:
        viewer.woken.clear()
        await viewer.woken.wait()

    async def replay(self, viewer: Viewer) -> None:
        """Send the whole scrollback to a viewer that is new, or has fallen behind its start."""
        data, viewer.position = self.terminal.output.replay(), self.terminal.output.end
        viewer.size, viewer.replaying = self.terminal.size, viewer.undrawn + len(data)
        await self.notify("terminal.reset", **viewer.size._asdict())
        await self.send_output(viewer, data)

    async def send_output(self, viewer: Viewer, data: bytes) -> None:
        viewer.undrawn += len(data)
        await self.send({"type": "websocket.send", "bytes": data})
        if not self.acknowledges:
            self.terminal.drawn(viewer, len(data))

    async def notify(self, action: str, **payload: Any) -> None:
        await self.send_frame(type="notification", action=action, payload=payload)

    async def refuse(self, refusal: Refusal) -> None:
        await self.send_frame(type="error", payload={"code": refusal.code, "message": str(refusal.message)})

    async def send_frame(self, **frame: Any) -> None:
        await self.send({"type": "websocket.send", "text": json.dumps(frame | {"timestamp": iso(timezone.now())})})
