"""One conversation with one agent process, over the Agent Client Protocol. No database here."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema
from django.utils.translation import gettext as _
from pydantic import ValidationError

from kandev_runner.choices import PLAN, Choice, read_choice, read_modes
from kandev_runner.pipe import AgentError, NotSignedIn, Pipe

# The first start through npx downloads the agent.
START_SECONDS = 300
# How long an agent that has printed something other than ACP still gets to answer.
GARBAGE_SECONDS = 15
AUTH_REQUIRED, UNAUTHORIZED = -32000, 401

Ask = Callable[[schema.ToolCallUpdate, list[schema.PermissionOption]], Awaitable[str | None]]


class Agent:
    def __init__(self, pipe: Pipe, folder: Path) -> None:
        self.pipe, self.folder = pipe, folder
        self.connection = acp.connect_to_agent(cast(acp.Client, self), pipe)
        # Unset until the first prompt, since `session/load` replays the history as updates.
        self.on_update: Callable[[Any], None] | None = None
        self.ask: Ask | None = None
        self.session_id = self.default_model = self.default_mode = ""
        self.capabilities = schema.AgentCapabilities()
        self.model, self.mode = Choice(), Choice()

    @property
    def takes_images(self) -> bool:
        return bool(self.capabilities.prompt_capabilities and self.capabilities.prompt_capabilities.image)

    async def start(self, earlier_id: str = "", tools: list[Any] | None = None) -> bool:
        """Whether the earlier conversation was taken up. Otherwise a new one begins."""
        async with self._explained(START_SECONDS):
            await self._initialize()
            where: dict[str, Any] = {"cwd": str(self.folder), "mcp_servers": tools or []}
            response = await self._take_up(earlier_id, where) if earlier_id else None
            resumed, self.session_id = response is not None, earlier_id
            if response is None:
                response = await self.connection.new_session(**where)
                self.session_id = response.session_id
            self.mode = read_modes(response.modes) or self.mode
            self._read_options(response.config_options)
            if mode := self.pipe.launch.mode:
                if mode not in self.mode.names:
                    text = _("The agent has no mode “%(mode)s”. In Settings, clear it or choose from: %(modes)s.")
                    raise AgentError(text % {"mode": mode, "modes": ", ".join(self.mode.names)})
                await self._set(self.mode, mode)
        self.default_model, self.default_mode = self.model.current, self.mode.current
        return resumed

    async def select(self, model: str, plan_mode: bool) -> None:
        """A model that the agent does not offer means its default."""
        if plan_mode and PLAN not in self.mode.names:
            raise AgentError(_("This agent has no plan mode. Remove the prompt, and queue it without plan mode."))
        async with self._explained(START_SECONDS):
            await self._set(self.model, model if model in self.model.names else self.default_model)
            # Any other mode was chosen through one of the agent's own permission requests, and stays.
            if plan_mode or self.mode.current == PLAN:
                await self._set(self.mode, PLAN if plan_mode else self.default_mode)

    async def prompt(self, blocks: list[Any], meta: dict[str, Any]) -> str:
        """The agent's reason for stopping."""
        async with self._explained(None):
            return (await self.connection.prompt(session_id=self.session_id, prompt=blocks, **meta)).stop_reason

    async def cancel(self) -> None:
        # An agent that has stopped reading would block this write.
        with contextlib.suppress(ConnectionError, TimeoutError):
            await asyncio.wait_for(self.connection.cancel(session_id=self.session_id), 1)

    async def close(self) -> None:
        self.on_update = self.ask = None
        await self.connection.close()

    # Called by the SDK

    async def session_update(self, session_id: str, update: Any, **meta: Any) -> None:
        # No await here: each update runs as its own task, and waiting would shuffle them.
        if isinstance(update, schema.ConfigOptionUpdate):
            self._read_options(update.config_options)
        elif isinstance(update, schema.CurrentModeUpdate):
            self.mode.current = update.current_mode_id
        elif self.on_update:
            self.on_update(update)

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **meta: Any
    ) -> schema.RequestPermissionResponse:
        chosen = await self.ask(tool_call, options) if self.ask else None
        if chosen is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen))

    async def _initialize(self) -> None:
        async def lose_patience() -> None:
            await self.pipe.printed_garbage.wait()
            patience.reschedule(asyncio.get_running_loop().time() + GARBAGE_SECONDS)

        async with asyncio.timeout(None) as patience:
            watcher = asyncio.create_task(lose_patience())
            try:
                client = schema.Implementation(name="kandev", version="1")
                response = await self.connection.initialize(protocol_version=acp.PROTOCOL_VERSION, client_info=client)
            finally:
                watcher.cancel()
        self.capabilities = response.agent_capabilities or self.capabilities

    async def _take_up(self, session_id: str, where: dict[str, Any]) -> Any:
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
                if _needs_key(error):
                    raise
        return None

    def _read_options(self, options: list[Any] | None) -> None:
        self.model = read_choice("model", options) or self.model
        self.mode = read_choice("mode", options) or self.mode

    async def _set(self, choice: Choice, value: str) -> None:
        if value == choice.current or value not in choice.names:
            return
        if choice.config_id:
            await self.connection.set_config_option(config_id=choice.config_id, session_id=self.session_id, value=value)
        else:
            await self.connection.set_session_mode(session_id=self.session_id, mode_id=value)
        choice.current = value

    @contextlib.asynccontextmanager
    async def _explained(self, seconds: float | None) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds):
                yield
        except acp.RequestError as error:
            kind = NotSignedIn if _needs_key(error) else AgentError
            raise kind(self.pipe.without_secrets(_explain(error))[:4000]) from None
        except ConnectionError:
            raise AgentError(await self.pipe.why_it_ended()) from None
        except (TimeoutError, ValidationError):
            text = _("The agent does not answer in ACP. Check in Settings that its command starts it in ACP mode.")
            raise AgentError(self.pipe.with_tail(text)) from None


def _needs_key(error: acp.RequestError) -> bool:
    return error.code in (AUTH_REQUIRED, UNAUTHORIZED)


def _explain(error: acp.RequestError) -> str:
    detail = error.data.get("details") or error.data.get("message") if isinstance(error.data, dict) else error.data
    said = f"{error}: {detail}" if detail and str(detail) not in str(error) else str(error)
    if not _needs_key(error):
        return said
    text = _(
        "The agent is not signed in (%s). Add its API key to the agent's environment in Settings, "
        "or sign in with its own command as the user that runs Kandev."
    )
    return text % said
