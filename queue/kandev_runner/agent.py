"""One conversation with one agent process, over the Agent Client Protocol. No database here."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema
from pydantic import ValidationError

from kandev.core.stored_text import cleaned
from kandev.core.terminal import plain
from kandev_runner import sentences
from kandev_runner.choices import EFFORT, PLAN, Choice, read_choice, read_commands, read_models, read_modes, short_name
from kandev_runner.dialects import CAPABILITIES_META, COLLISION, PASSING_START_FAILURE, Dialect, dialect_of
from kandev_runner.failures import Failure
from kandev_runner.pipe import AgentError, NotSignedIn, Pipe
from kandev_runner.stuck_requests import Ask
from kandev_tools.listener import ToolListener

# The first start through npx downloads the agent.
START_SECONDS = 300
# How long an agent that has printed something other than ACP still gets to answer.
GARBAGE_SECONDS = 15
# The modes that ask before a write: Codex's, Goose's, and the other agents'.
ASKING_MODES = ("read-only", "approve", "default")
CLIENT = schema.Implementation(name="kandev", version="1")
CAPABILITIES = schema.ClientCapabilities(
    elicitation=schema.ElicitationCapabilities(form=schema.ElicitationFormCapabilities()),
    # Otherwise an agent writes its warnings into the answer.
    session=schema.ClientSessionCapabilities(notices=schema.NoticeCapabilities()),
    field_meta=CAPABILITIES_META,
)

Reply = schema.AcceptElicitationResponse | schema.DeclineElicitationResponse | schema.CancelElicitationResponse
Question = Callable[[str, schema.ElicitationSchema], Awaitable[Reply]]


class StartCollision(AgentError):
    """Two starts of the same agent got in each other's way, so a retry will work."""


class Agent:
    def __init__(self, pipe: Pipe, folder: Path) -> None:
        self.pipe, self.folder = pipe, folder
        self.connection = acp.connect_to_agent(cast(acp.Client, self), pipe, use_unstable_protocol=True)
        # Unset until the first prompt, since `session/load` replays the history as updates.
        self.on_update: Callable[[Any], None] | None = None
        self.ask: Ask | None = None
        self.question: Question | None = None
        self.session_id = self.default_model = self.default_mode = ""
        self.capabilities = schema.AgentCapabilities()
        self.info: schema.Implementation | None = None
        self.has_answered = False
        # What the last prompt used, if the agent said.
        self.tokens: int | None = None
        self.dialect = Dialect(pipe.launch.env)
        self.model, self.mode, self.planning = Choice(category="model"), Choice(), Choice()
        self.effort = Choice(category=EFFORT)
        # Each model's default effort, read before any prompt has changed it.
        self.default_efforts: dict[str, str] = {}
        self.commands: list[dict[str, str]] | None = None
        self.on_commands: Callable[[], None] | None = None
        pipe.translate = self._translate

    @property
    def takes_images(self) -> bool:
        return bool(self.capabilities.prompt_capabilities and self.capabilities.prompt_capabilities.image)

    @property
    def has_plan_mode(self) -> bool:
        return self._plan_choice.find(PLAN) is not None

    @property
    def resume_id(self) -> str:
        return self.dialect.resume_id or self.session_id

    @property
    def offered(self) -> dict[str, Any]:
        """Return the fields of an `Offer`. The commands arrive after the start, and are left out until then."""
        usual = self.default_efforts.get(self.model.current, self.effort.current)
        return {
            "models_offered": self.model.listed(),
            "modes": self.mode.listed(),
            "default_model": self.default_model,
            "efforts": {self.model.current: {"default": usual, "levels": self.effort.listed()}},
            "has_plan_mode": self.has_plan_mode,
        } | ({} if self.commands is None else {"commands": self.commands})

    async def start(self, earlier_id: str = "", tool_listener: ToolListener | None = None) -> bool:
        """Initialise the agent and open its session. Return whether it resumed the earlier conversation."""
        try:
            async with self._explaining_errors(START_SECONDS):
                await self._initialize()
                resumed = await self._sign_in_and_open(
                    earlier_id, [await self._offer_tools(tool_listener)] if tool_listener else []
                )
                if self.pipe.launch.mode:
                    await self._set(self.mode, self._starting_mode(self.pipe.launch.mode))
                elif self.pipe.launch.asks:
                    await self._set(self.mode, next(filter(None, map(self.mode.find, ASKING_MODES)), ""))
        except AgentError as error:
            has_collided = self.pipe.process.returncode and COLLISION.search(self.pipe.last_output)
            if has_collided or PASSING_START_FAILURE in str(error):
                raise StartCollision(error) from None
            raise
        self.default_model, self.default_mode = self.model.current, self.mode.current
        return resumed

    async def select(self, model: str, plan_mode: bool, effort: str = "") -> None:
        """Set the model, effort and plan mode for the next prompt. One that is not offered means the default."""
        choice = self._plan_choice
        plan = choice.find(PLAN)
        if plan_mode and plan is None:
            raise AgentError(sentences.NO_PLAN_MODE)
        usual = choice.find(self.default_mode if choice is self.mode else "default") or ""
        async with self._explaining_errors(START_SECONDS):
            await self._set_model(model if model in self.model.names else self.default_model, effort)
            # Any other mode was chosen through one of the agent's own permission requests, and stays.
            if plan and (plan_mode or choice.current == plan):
                await self._set(self._plan_choice, plan if plan_mode else usual)

    async def prompt(self, blocks: list[Any], meta: dict[str, Any]) -> str:
        """Send a prompt, wait for the turn to end, and return the agent's stop reason."""
        self.dialect.begin_turn(getattr(blocks[0], "text", "").lstrip() if blocks else "")
        self.tokens = None
        async with self._explaining_errors(None):
            response = await self.connection.prompt(session_id=self.session_id, prompt=blocks, **meta)
        reason, self.tokens = response.stop_reason, response.usage.total_tokens if response.usage else None
        if reason == "end_turn" and self.dialect.hidden_failure:
            raise self._error(self.dialect.hidden_failure)
        return reason

    async def cancel(self) -> None:
        # An agent that has stopped reading would block this write.
        with contextlib.suppress(ConnectionError, TimeoutError):
            await asyncio.wait_for(self.connection.cancel(session_id=self.session_id), 1)

    async def close(self) -> None:
        self.on_update = self.ask = self.question = None
        await self.connection.close()

    # Called by the SDK

    async def session_update(self, session_id: str, update: Any, **meta: Any) -> None:
        # No await here: each update runs as its own task, and waiting would shuffle them.
        if isinstance(update, schema.ConfigOptionUpdate):
            self._read_options(update.config_options)
        elif isinstance(update, schema.CurrentModeUpdate):
            self.mode.current = update.current_mode_id
        elif isinstance(update, schema.AvailableCommandsUpdate):
            self.commands = read_commands(update.available_commands)
            if self.on_commands:
                self.on_commands()
        elif self.on_update:
            self.on_update(update)

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **meta: Any
    ) -> schema.RequestPermissionResponse:
        chosen = await self.ask(tool_call, options) if self.ask else None
        if chosen is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen))

    async def create_elicitation(self, message: str, mode: Any, **meta: Any) -> Reply:
        if self.question and isinstance(mode, schema.ElicitationFormSessionMode | schema.ElicitationFormRequestMode):
            return await self.question(message, mode.requested_schema)
        return schema.CancelElicitationResponse(action="cancel")

    def _translate(self, message: dict[str, Any]) -> dict[str, Any] | None:
        if self.model.config_id is None:
            self.model = read_models(message.get("result")) or self.model
        return self.dialect.translate_in(message)

    async def _request(self, method: str, params: dict[str, Any]) -> Any:
        """Call a method that the ACP library does not know, and whose name lacks an extension's underscore."""
        return await self.connection._conn.send_request(method, params)

    async def _initialize(self) -> None:
        async def lose_patience() -> None:
            await self.pipe.printed_garbage.wait()
            patience.reschedule(asyncio.get_running_loop().time() + GARBAGE_SECONDS)

        async with asyncio.timeout(None) as patience:
            watcher = asyncio.create_task(lose_patience())
            try:
                response = await self.connection.initialize(acp.PROTOCOL_VERSION, CAPABILITIES, CLIENT)
            finally:
                watcher.cancel()
        self.capabilities = response.agent_capabilities or self.capabilities
        self.info, self.has_answered = response.agent_info, True
        self.dialect = dialect_of(self.info.name if self.info else "", self.pipe.launch.env)
        self.pipe.translate_back = self.dialect.translate_out

    async def _offer_tools(self, tool_listener: ToolListener) -> schema.HttpMcpServer | schema.McpServerStdio:
        if self.dialect.tools_over_http:
            return await tool_listener.start_http(self.pipe.executor, self.folder)
        return tool_listener.over_stdio()

    async def _sign_in_and_open(self, earlier_id: str, tools: list[Any]) -> bool:
        # An agent that cannot say how it is signed in may still open a session.
        with contextlib.suppress(acp.RequestError):
            await self.dialect.sign_in(self._request, refused=False)
        try:
            return await self._open(earlier_id, tools)
        except acp.RequestError as error:
            if not (self._failure(error).needs_key and await self.dialect.sign_in(self._request, refused=True)):
                raise
        return await self._open(earlier_id, tools)

    async def _open(self, earlier_id: str, tools: list[Any]) -> bool:
        where: dict[str, Any] = {"cwd": str(self.folder), "mcp_servers": tools, **self.dialect.session_meta}
        response = await self._resume(earlier_id, where) if earlier_id else None
        resumed, self.session_id = response is not None, earlier_id
        if response is None:
            response = await self.connection.new_session(**where)
            self.session_id = response.session_id
        self.mode = read_modes(response.modes) or self.mode
        self._read_options(response.config_options)
        return resumed

    async def _resume(self, session_id: str, where: dict[str, Any]) -> Any:
        offered = self.capabilities.session_capabilities
        ways: list[Callable[..., Awaitable[Any]]] = []
        if offered and offered.resume is not None:
            ways.append(self.connection.resume_session)
        if self.capabilities.load_session:
            ways.append(self.connection.load_session)
        for way in ways:
            try:
                return await way(session_id=session_id, **where)
            except acp.RequestError as error:
                # A missing key can be fixed, and must not cost the conversation.
                if self._failure(error).needs_key:
                    raise
        return None

    def _read_options(self, options: list[Any] | None) -> None:
        self.model = read_choice("model", options) or self.model
        self.mode = read_choice("mode", options) or self.mode
        self.planning = read_choice(self.dialect.plan_category, options) or self.planning
        # The efforts belong to the model, and the next one may have none.
        if options:
            self.effort = read_choice(EFFORT, options) or Choice(category=EFFORT)

    @property
    def _plan_choice(self) -> Choice:
        return self.mode if self.mode.find(PLAN) or self.planning.category == "mode" else self.planning

    def _starting_mode(self, name: str) -> str:
        if found := self.mode.find(name):
            return found
        if not self.mode.names:
            raise AgentError(sentences.NO_MODES % name)
        raise AgentError(sentences.NO_SUCH_MODE % {"mode": name, "modes": ", ".join(map(short_name, self.mode.names))})

    async def _set_model(self, model: str, effort: str) -> None:
        if model != self.model.current:
            # The agent would carry the last prompt's effort over, and it would pass for the next model's default.
            await self._set(self.effort, self._usual_effort())
            await self._set(self.model, model)
        usual = self._usual_effort()
        await self._set(self.effort, effort if effort in self.effort.names else usual)

    def _usual_effort(self) -> str:
        return self.effort.current and self.default_efforts.setdefault(self.model.current, self.effort.current)

    async def _set(self, choice: Choice, value: str) -> None:
        if value == choice.current or value not in choice.names:
            return
        if choice.config_id:
            ids = {"config_id": choice.config_id, "session_id": self.session_id}
            self._read_options((await self.connection.set_config_option(**ids, value=value)).config_options)
        elif choice.category == "model":
            await self._request("session/set_model", {"sessionId": self.session_id, "modelId": value})
        else:
            await self.connection.set_session_mode(session_id=self.session_id, mode_id=value)
        choice.current = value

    @contextlib.asynccontextmanager
    async def _explaining_errors(self, seconds: float | None) -> AsyncIterator[None]:
        """Apply a timeout, and turn any protocol failure into an `AgentError` that names the fix."""
        try:
            async with asyncio.timeout(seconds):
                yield
        except acp.RequestError as error:
            raise self._error(self._failure(error)) from None
        except ConnectionError:
            raise AgentError(await self.pipe.why_it_ended()) from None
        except (TimeoutError, ValidationError):
            raise AgentError(self.pipe.with_tail(str(sentences.NO_ACP))) from None

    def _failure(self, error: acp.RequestError) -> Failure:
        return self.dialect.enrich(Failure(str(error), error.code, error.data))

    def _error(self, failure: Failure) -> AgentError:
        said = cleaned(failure.words, lambda words: self.pipe.without_secrets(plain(words))[:4000])
        if not failure.needs_key:
            return AgentError(said, failure=failure)
        return NotSignedIn(sentences.NOT_SIGNED_IN % said, failure=failure)
