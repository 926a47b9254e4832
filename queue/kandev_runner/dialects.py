"""All that is particular to one agent, chosen by the name that it gives for itself and never by its profile.

Each process gets a dialect of its own, which reads its messages in order, before the protocol's library does.
"""

import contextlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from kandev_execution.executors import Executor
from kandev_runner import opencode, sentences
from kandev_runner.content import MAX_FIELD_CHARACTERS
from kandev_runner.failures import Failure
from kandev_runner.stuck_requests import StuckRequest

Json = dict[str, Any]
Request = Callable[[str, Json], Awaitable[Any]]

# The next two apply to every agent, since they are needed before it has given its name.
CAPABILITIES_META = {
    "github.com/copilot": {"events": ["assistant.turn_start", "session.error", "session.info", "session.warning"]}
}
# What a first start prints when another collides with it: in OpenCode's database, or npx's install.
COLLISION = re.compile("Failed query|database is locked|ENOTEMPTY")
# What OpenCode answers, now and then, when several start on a busy machine.
PASSING_START_FAILURE = "OpenCode service failure"


class Dialect:
    """An agent that keeps to the protocol."""

    # Sent with the request that opens a session.
    session_meta: ClassVar[Json] = {}
    # The choice that turns plan mode on, by its category.
    plan_category = "mode"
    tools_over_http = False
    # The cost that it reports for a resumed session includes what earlier processes reported.
    keeps_cost_total = False
    # On an older Node.js, npx takes a version of the agent from before this one, and says nothing.
    node_22_since: tuple[int, ...] = ()

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = env
        # Set once the conversation has gone on under another id than the session's.
        self.resume_id = ""
        self.begin_turn("")

    def begin_turn(self, prompt: str) -> None:
        # Why this turn has failed, even if the agent goes on to call it finished.
        self.hidden_failure: Failure | None = None

    def translate_in(self, message: Json) -> Json | None:
        """Translate an agent's message into standard ACP, or return None to drop it."""
        match message:
            case {"method": "session/update", "params": {"update": dict(update)} as params}:
                translated = self.translate_update(update)
                return translated and message | {"params": params | {"update": translated}}
            case {"method": "session/request_permission", "params": {"toolCall": dict(call)} as params}:
                return message | {"params": params | {"toolCall": self.translate_update(call)}}
            case {"method": str(method), "params": dict(params)}:
                self.observe_call(method, params)
        return message

    def translate_update(self, update: Json) -> Json | None:
        """Translate a session update, or the tool call in a permission request. Return None to drop an update."""
        return update

    def observe_call(self, method: str, params: Json) -> None:
        pass

    def translate_out(self, message: Json) -> Json:
        """Translate one of Kandev's messages into the agent's terms."""
        return message

    def enrich(self, failure: Failure) -> Failure:
        """Add to an agent's error whatever else the agent has reported about it."""
        return failure

    def find_silent_failure(self, executor: Executor, pid: int, folder: Path) -> Failure | None:
        """Ask a quiet agent whether it is waiting out a failure with its turn open. This may block."""
        return None

    def find_stuck_requests(self, executor: Executor, pid: int, folder: Path) -> list[StuckRequest]:
        """Ask a quiet agent which permission requests it is waiting on. This may block."""
        return []

    async def sign_in(self, request: Request, *, refused: bool) -> bool:
        """Sign in if needed, and say whether it did. Called before a session opens, and again if that needs a key."""
        return False


class Claude(Dialect):
    node_22_since = (0, 50)
    session_meta: ClassVar = {
        "claudeCode": {"emitRawSDKMessages": [{"type": "system", "subtype": "init"}, {"type": "rate_limit_event"}]}
    }
    rate_limit: Json | None = None

    def observe_call(self, method: str, params: Json) -> None:
        match method, params.get("message"):
            case "_claude/sdkMessage", {"subtype": "init", "session_id": str(session_id)}:
                # After /clear, the session's own id would bring back the conversation from before.
                self.resume_id = session_id
            case "_claude/sdkMessage", {"rate_limit_info": dict(limit)}:
                self.rate_limit = limit

    def translate_update(self, update: Json) -> Json | None:
        match update:
            case {"_meta": {"_claude/rateLimit": dict(limit)}}:
                self.rate_limit = limit
            case {"content": [{"content": {"text": str(text)}}]} if text.startswith("```console\n"):
                return update | _output(text.removeprefix("```console\n").removesuffix("\n```"))
        return update

    def enrich(self, failure: Failure) -> Failure:
        return replace(failure, kind=_word(failure.data, "errorKind"), rate_limit=self.rate_limit)


class Codex(Dialect):
    plan_category = "collaboration_mode"
    KEYS = ("CODEX_API_KEY", "OPENAI_API_KEY")

    def __init__(self, env: Mapping[str, str]) -> None:
        super().__init__(env)
        # What each running command has printed.
        self.outputs: dict[str, str] = {}

    def translate_update(self, update: Json) -> Json | None:
        match update:
            case {"_meta": {"codex": {"threadStatus": {"type": "systemError"}}}}:
                self.hidden_failure = Failure(str(sentences.MODEL_FAILED), kind="systemError")
            case {"_meta": {"codex": {"threadStatus": {"type": "active"}}}}:
                self.hidden_failure = None
            case {"toolCallId": str(call), "_meta": {"terminal_output_delta": {}} | {"terminal_exit": {}} as meta}:
                return update | _output(self.follow_command(call, meta))
        if self.hidden_failure and (words := _answer(update)) and "messageId" not in update:
            self.hidden_failure = replace(self.hidden_failure, message=words)
            return None
        return update

    def follow_command(self, call: str, meta: Json) -> str:
        output = self.outputs.pop(call, "") + _word(meta.get("terminal_output_delta"), "data")
        # The end of a command's output says how it went.
        room = MAX_FIELD_CHARACTERS - 100
        output = output if len(output) <= room else f"…{output[-room:]}"
        match meta:
            case {"terminal_exit": {"exit_code": int(code)}} if code:
                return f"{output.rstrip()}\n[exit code {code}]".lstrip("\n")
            case {"terminal_exit": {}}:
                return output
        self.outputs[call] = output
        return output

    def enrich(self, failure: Failure) -> Failure:
        return replace(failure, kind=_word(failure.data, "codexErrorInfo"), has_local_times=True)

    async def sign_in(self, request: Request, *, refused: bool) -> bool:
        if refused:
            wanted = any(self.env.get(name) or os.environ.get(name) for name in self.KEYS)
        else:
            # Codex stores the key, and would keep to it once the profile's has changed. An account's sign-in stays.
            wanted = any(map(self.env.get, self.KEYS)) and (
                _word(await request("authentication/status", {}), "type") == "api-key"
            )
        if wanted:
            await request("authenticate", {"methodId": "api-key"})
        return wanted


class Copilot(Dialect):
    """Copilot writes errors and notices into the answer. From version 1.0.81, an event comes just before each."""

    tools_over_http = True
    sends_events = False
    # The kind and text of the latest event, which the next piece of the answer may repeat.
    aside = ("", "")

    def observe_call(self, method: str, params: Json) -> None:
        if method != "github.com/copilot/sessionEvent":
            return
        self.sends_events = True
        match params:
            # A subagent's error is a tool's result.
            case {"type": "session.error", "data": {"message": str(words)} as data} if not params.get("agentId"):
                status = data.get("statusCode")
                self.hidden_failure = Failure(words, data=data, kind=_word(data, "errorType"), http_status=status)
                self.aside = "error", f"Error: {words}"
            case {"type": "session.info" | "session.warning" as kind, "data": {"message": str(words)} as data}:
                label = kind.removeprefix("session.").title()
                self.aside = _word(data, "infoType"), f"{label}: {words}"

    def translate_update(self, update: Json) -> Json | None:
        if not (words := _answer(update)):
            return update
        kind, aside = self.aside
        if aside and words.startswith(aside):
            self.aside = "", ""
            # The turn's failure and the tool's diff say these already.
            return None if kind in ("error", "file_created") else _notice(words.partition(": ")[2])
        # A model's words after an error mean that it recovered.
        self.hidden_failure = None
        if not self.sends_events and re.match(r"Error: \S", words):
            self.hidden_failure = Failure(words.removeprefix("Error: "))
        return update


class Gemini(Dialect):
    """Gemini ends a turn as usual when the model's answer was blocked, empty or malformed, after any retries."""

    def begin_turn(self, prompt: str) -> None:
        # A command may have nothing to say.
        self.hidden_failure = None if prompt.startswith("/") else self.no_answer()

    def translate_update(self, update: Json) -> Json | None:
        if mode := re.fullmatch(r"\[MODE_UPDATE\] (\w+)", _answer(update)):
            return {"sessionUpdate": "current_mode_update", "currentModeId": mode[1]}
        match update:
            case {"sessionUpdate": "agent_thought_chunk", "content": {"text": str(text)}}:
                if text.startswith(("[Retry ", "_[Stream interrupted")):
                    self.hidden_failure = self.no_answer()
            case {"sessionUpdate": "agent_message_chunk"} | {"toolCallId": str()}:
                self.hidden_failure = None
        return update

    def no_answer(self) -> Failure:
        return Failure(str(sentences.NO_ANSWER), kind="no_answer")

    def enrich(self, failure: Failure) -> Failure:
        # Its message may be the provider's whole answer.
        with contextlib.suppress(ValueError, RecursionError, LookupError, TypeError):
            error = json.loads(failure.message)["error"]
            failure = replace(failure, message=str(error["message"]), data=error, kind=_word(error, "status"))
        return replace(failure, http_status=failure.code if failure.code in range(400, 600) else None)


class Goose(Dialect):
    """Goose gives a provider's error as the turn's last message, in one piece and in set words."""

    FAILED = re.compile(
        r"Ran into this error(: | trying to compact: )|The provider refused this request"
        r"|.+\n\nPlease resend your message to try again\.\Z",
        re.DOTALL,
    )

    def translate_update(self, update: Json) -> Json | None:
        if words := _answer(update):
            self.hidden_failure = Failure(words) if self.FAILED.match(words) else None
        return update


class OpenCode(Dialect):
    """OpenCode waits in silence: for a provider's Retry-After, however long, and for a subagent's permission."""

    keeps_cost_total = True
    port: int | None = None

    def find_silent_failure(self, executor: Executor, pid: int, folder: Path) -> Failure | None:
        server = self._server(executor, pid, folder)
        return server.fetch_long_wait() if server else None

    def find_stuck_requests(self, executor: Executor, pid: int, folder: Path) -> list[StuckRequest]:
        server = self._server(executor, pid, folder)
        return server.fetch_stuck_requests() if server else []

    def _server(self, executor: Executor, pid: int, folder: Path) -> opencode.Server | None:
        self.port = self.port or opencode.find_port(pid)
        return opencode.Server(executor, self.port, folder, {**os.environ, **self.env}) if self.port else None


class Qwen(Dialect):
    """Qwen asks its questions in a permission request, and takes the answers as text, by their number."""

    node_22_since = (0, 16)

    def __init__(self, env: Mapping[str, str]) -> None:
        super().__init__(env)
        self.open_questions: list[Any] = []

    def translate_in(self, message: Json) -> Json | None:
        match message:
            case {"id": request, "params": {"toolCall": {"_meta": {"qwenQuestions": list(questions)}}} as params}:
                self.open_questions.append(request)
                fields = {name: field for each in enumerate(questions) for name, field in self.fields_for(*each)}
                text = " ".join(_word(question, "question") for question in questions)
                form = {"sessionId": params.get("sessionId"), "mode": "form", "requestedSchema": {"properties": fields}}
                return message | {"method": "elicitation/create", "params": form | {"message": text}}
        return super().translate_in(message)

    def fields_for(self, number: int, question: Any) -> Iterator[tuple[str, Json]]:
        match question:
            case {"options": list(options)}:
                choices = [
                    {
                        "const": _word(each, "label"),
                        "title": _word(each, "label"),
                        "description": _word(each, "description"),
                    }
                    for each in options
                ]
                one, several = {"type": "string", "oneOf": choices}, {"type": "array", "items": {"anyOf": choices}}
                yield (
                    str(number),
                    {"title": _word(question, "header")} | (several if question.get("multiSelect") else one),
                )
        yield f"{number}-other", {"type": "string", "title": "Other"}

    def translate_out(self, message: Json) -> Json:
        if "method" in message or message.get("id") not in self.open_questions:
            return message
        self.open_questions.remove(message["id"])
        result: Json = {"outcome": {"outcome": "cancelled"}}
        match message.get("result"):
            case {"action": "accept", "content": dict(values)}:
                given: dict[str, list[str]] = defaultdict(list)
                for name, value in values.items():
                    given[name.removesuffix("-other")] += value if isinstance(value, list) else [value]
                answers = {number: ", ".join(parts) for number, parts in given.items()}
                result = {"outcome": {"outcome": "selected", "optionId": "proceed_once"}, "answers": answers}
            case {"action": "decline"}:
                result = {"outcome": {"outcome": "selected", "optionId": "cancel"}}
        return {"jsonrpc": "2.0", "id": message["id"], "result": result}

    def translate_update(self, update: Json) -> Json | None:
        match update:
            # The title of an MCP tool's call is its arguments alone.
            case {"title": str(title), "_meta": {"toolName": str(name)}} if title.startswith("{"):
                return update | {"title": f"{name} {title}"}
        return update


# By the name in `agentInfo`, without its npm scope.
DIALECTS: dict[str, type[Dialect]] = {
    "claude-agent-acp": Claude,
    "claude-code-acp": Claude,
    "codex-acp": Codex,
    "copilot": Copilot,
    "gemini-cli": Gemini,
    "goose": Goose,
    "opencode": OpenCode,
    "qwen-code": Qwen,
}


def dialect_of(name: str, env: Mapping[str, str]) -> Dialect:
    return DIALECTS.get(name.rpartition("/")[2].lower(), Dialect)(env)


def _answer(update: Json) -> str:
    return _word(update.get("content"), "text") if update.get("sessionUpdate") == "agent_message_chunk" else ""


def _word(data: Any, name: str) -> str:
    value = data.get(name) if isinstance(data, dict) else None
    return value if isinstance(value, str) else ""


def _output(text: str) -> Json:
    return {"content": [{"type": "content", "content": {"type": "text", "text": text}}]}


def _notice(text: str) -> Json:
    return {"sessionUpdate": "notice", "severity": "info", "title": text}
