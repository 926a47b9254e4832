"""Turns one turn's ACP updates into messages, in memory, for the worker to write in batches."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from acp import schema

from kandev.core.terminal import plain
from kandev_runner import sentences
from kandev_runner.content import clip, details, text_of
from kandev_runner.questions import ACCEPT, DECLINE
from kandev_sessions.models import Message

Kind = Message.Kind

MAX_TURN_CHARACTERS = 2_000_000
TAIL_CHARACTERS = 4000
# Colour codes and progress bars may be most of it.
RAW_TAIL_CHARACTERS = 10 * TAIL_CHARACTERS
# Charged for each message, so that many empty ones reach the limit too.
MESSAGE_COST = 200


@dataclass(eq=False)
class Draft:
    kind: str
    turn_generation: int
    text: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    status: str = ""
    # The agent's own id for a streamed message, if it gives one.
    agents_id: str | None = None
    # The row, once it has been committed.
    saved: Message | None = None

    def as_message(self) -> Message:
        message = copy(self.saved) or Message(kind=self.kind, turn_generation=self.turn_generation)
        message.text, message.data, message.status = self.text, dict(self.data), self.status
        return message


class Recorder:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self.on_change = on_change
        self.unsaved: dict[Draft, None] = {}
        self.tools: dict[str, Draft] = {}
        self.begin(0)

    def begin(self, generation: int) -> None:
        self.generation, self.size, self.is_cut = generation, 0, False
        self.last: Draft | None = None
        self.single: dict[str, Draft] = {}
        self.asked: dict[str, dict[str, Any]] = {}
        # A tool's last update may come after its turn has ended.
        self.earlier_tools, self.tools = self.tools, {}
        # The end of the answer, kept even past the limit, for whoever has to fix a failure.
        self.raw_tail = ""
        self.tail_is_unshown = False

    @property
    def tail(self) -> str:
        return plain(self.raw_tail)[-TAIL_CHARACTERS:]

    def drain(self) -> list[Draft]:
        drafts, self.unsaved = list(self.unsaved), {}
        return drafts

    def add(self, update: Any) -> None:
        match update:
            case schema.AgentMessageChunk():
                text = text_of(update.content)
                self.raw_tail = (self.raw_tail + text[-RAW_TAIL_CHARACTERS:])[-RAW_TAIL_CHARACTERS:]
                self._stream(Kind.ANSWER, text, update.message_id)
                self.tail_is_unshown = self.is_cut
            case schema.AgentThoughtChunk():
                self._stream(Kind.THOUGHT, text_of(update.content), update.message_id)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._tool(update)
            case schema.AgentPlanUpdate():
                entries = [
                    {"content": clip(entry.content, 1000), "status": entry.status} for entry in update.entries[:200]
                ]
                self._single(Kind.PLAN, {"entries": entries})
            case schema.UsageUpdate():
                cost = update.cost and {"amount": update.cost.amount, "currency": clip(update.cost.currency, 10)}
                # Some agents give the cost in only some of their reports.
                if not cost and Kind.USAGE in self.single:
                    cost = self.single[Kind.USAGE].data["cost"]
                self._single(Kind.USAGE, {"used": update.used, "size": update.size, "cost": cost})
            case schema.SessionUpdateNotice() if not self.is_cut:
                text = clip(plain(f"{update.title}\n{update.description or ''}".strip()), TAIL_CHARACTERS)
                # An agent says the same at each of its retries.
                if self.last is None or self.last.text != text:
                    self.notice(text)
                    self._spend(len(text))

    def permission(self, call: schema.ToolCallUpdate, options: list[schema.PermissionOption]) -> Draft:
        """Add a permission request, even past the output limit, since a person has to see it."""
        tool = self.tools.get(call.tool_call_id)
        draft = self._new(Kind.PERMISSION, self.title_of(call), "pending")
        draft.data = details(call, tool.data if tool else {})
        # Once it is answered, the call's row stands for both, and some agents send the diff only here.
        asked = self.asked[call.tool_call_id] = {name: part for name, part in draft.data.items() if name != "output"}
        if tool and not self.is_cut:
            tool.data = asked | tool.data
            self._touch(tool)
        draft.data["options"] = [{"id": o.option_id, "name": clip(o.name, 200), "kind": o.kind} for o in options[:20]]
        return draft

    def question(self, text: str, fields: list[dict[str, Any]]) -> Draft:
        """Add a question as a permission request with a form, so that it is shown and awaited like any other."""
        draft = self._new(Kind.PERMISSION, clip(plain(text), TAIL_CHARACTERS), "pending")
        options = [
            {"id": ACCEPT, "name": "Answer", "kind": "allow_once"},
            {"id": DECLINE, "name": "Decline", "kind": "reject_once"},
        ]
        draft.data = {"options": options, "fields": fields}
        return draft

    def title_of(self, call: schema.ToolCallUpdate) -> str:
        tool = self.tools.get(call.tool_call_id)
        return clip(plain(call.title or (tool.text if tool else "")), 1000)

    def notice(self, text: str, **data: str) -> None:
        self._new(Kind.NOTICE, text, "info").data = data

    def end(self) -> None:
        if self.tail_is_unshown:
            self._new(Kind.ANSWER, self.tail)

    def _new(self, kind: str, text: str = "", status: str = "") -> Draft:
        draft = Draft(kind, self.generation, text, status=status)
        # Usage is reported in the middle of answers, and must not break one in two.
        if kind != Kind.USAGE:
            self.last = draft
        self.size += MESSAGE_COST
        self._touch(draft)
        return draft

    def _touch(self, draft: Draft) -> None:
        self.unsaved[draft] = None
        self.on_change()

    def _spend(self, characters: int) -> None:
        self.size += characters
        if self.size >= MAX_TURN_CHARACTERS and not self.is_cut:
            self.is_cut = True
            self.notice(str(sentences.OUTPUT_CUT))

    def _stream(self, kind: str, text: str, message_id: str | None) -> None:
        if self.is_cut or not text:
            return
        draft = self.last
        if draft is None or draft.kind != kind or message_id not in (None, draft.agents_id):
            draft = self._new(kind)
            draft.agents_id = message_id
        draft.text += text[: max(0, MAX_TURN_CHARACTERS - self.size)]
        self._touch(draft)
        self._spend(len(text))

    def _single(self, kind: str, data: dict[str, Any]) -> None:
        if kind not in self.single:
            self.single[kind] = self._new(kind)
        self.single[kind].data = data
        self._touch(self.single[kind])

    def _tool(self, call: schema.ToolCallStart | schema.ToolCallProgress) -> None:
        draft = self.tools.get(call.tool_call_id)
        if draft is None and isinstance(call, schema.ToolCallProgress):
            draft = self.earlier_tools.get(call.tool_call_id)
        if draft is None:
            if self.is_cut:
                return
            draft = self.tools[call.tool_call_id] = self._new(Kind.TOOL, status="pending")
            draft.data = self.asked.get(call.tool_call_id, {})
        draft.status = call.status or draft.status
        self._touch(draft)
        if not self.is_cut:
            before = len(draft.text) + len(str(draft.data))
            draft.text, draft.data = clip(plain(call.title or draft.text), 1000), details(call, draft.data)
            self._spend(len(draft.text) + len(str(draft.data)) - before)
