"""The built-in Shell agent: an ACP agent that runs each prompt as a bash script. It runs as a process of its own."""

import asyncio
import codecs
import contextlib
import os
import signal
import tempfile
from typing import Any, cast
from urllib.parse import urlsplit
from urllib.request import url2pathname

import acp
from acp import schema

SESSION = "shell"
# How long a background job that shares the script's output may delay the end of the turn.
LINGER_SECONDS = 1


class Shell:
    client: acp.Client

    def __init__(self) -> None:
        self.script: asyncio.subprocess.Process | None = None
        self.cancelled = False
        self.streams: set[asyncio.Task[None]] = set()

    def on_connect(self, conn: acp.Client) -> None:
        self.client = conn

    async def initialize(self, protocol_version: int, **rest: Any) -> schema.InitializeResponse:
        capabilities = schema.AgentCapabilities(load_session=True)
        return schema.InitializeResponse(protocol_version=acp.PROTOCOL_VERSION, agent_capabilities=capabilities)

    async def new_session(self, cwd: str, **rest: Any) -> schema.NewSessionResponse:
        self.folder = cwd
        return schema.NewSessionResponse(session_id=SESSION)

    async def load_session(self, cwd: str, session_id: str, **rest: Any) -> schema.LoadSessionResponse:
        """Remember the folder. Scripts share nothing else, so there is nothing to load."""
        self.folder = cwd
        return schema.LoadSessionResponse()

    async def prompt(self, session_id: str, prompt: list[Any], **meta: Any) -> schema.PromptResponse:
        text = "".join(block.text for block in prompt if block.type == "text")
        files = [url2pathname(urlsplit(block.uri).path) for block in prompt if block.type == "resource_link"]
        self.cancelled = False
        code = await self.run(text, files, meta.get("variables", {}))
        if code and not self.cancelled:
            raise acp.RequestError(1, f"The script failed with exit code {code}.")
        return schema.PromptResponse(stop_reason="cancelled" if self.cancelled else "end_turn")

    async def cancel(self, session_id: str, **meta: Any) -> None:
        self.cancelled = True
        if self.script and self.script.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.script.pid, signal.SIGTERM)

    async def run(self, text: str, files: list[str], variables: dict[str, str]) -> int:
        # A pipe of our own: with asyncio's, `wait` would also wait for every background job to close it.
        reading, writing = os.pipe()
        stream = asyncio.create_task(self.stream(reading))
        self.streams.add(stream)
        stream.add_done_callback(self.streams.discard)
        # A file, since a long script does not fit in an argument.
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="prompt-", suffix=".sh") as script:
            script.write(text.replace("\r\n", "\n"))
            script.flush()
            with os.fdopen(writing, "wb") as output:
                self.script = await asyncio.create_subprocess_exec(
                    *("bash", "-e", "-o", "pipefail", script.name, *files),
                    cwd=self.folder,
                    env=os.environ | variables,
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    process_group=0,
                )
            if self.cancelled:
                await self.cancel(SESSION)
            code = await self.script.wait()
        await asyncio.wait([stream], timeout=LINGER_SECONDS)
        return code

    async def stream(self, descriptor: int) -> None:
        reader, decoder = asyncio.StreamReader(), codecs.getincrementaldecoder("utf-8")("replace")
        pipe = os.fdopen(descriptor, "rb")
        await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
        while output := await reader.read(2**16):
            content = schema.TextContentBlock(type="text", text=decoder.decode(output))
            chunk = schema.AgentMessageChunk(session_update="agent_message_chunk", content=content)
            await self.client.session_update(session_id=SESSION, update=chunk)


if __name__ == "__main__":
    asyncio.run(acp.run_agent(cast(acp.Agent, Shell())))
