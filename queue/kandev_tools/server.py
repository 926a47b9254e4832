"""The tools over MCP, for one connection of one agent."""

import asyncio
import inspect
import json
from typing import Any, cast

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from pydantic import ValidationError

from kandev.core.database import ahead_of_writes, in_database, in_thread
from kandev.core.errors import Refusal
from kandev_sessions.identity import SessionIdentity
from kandev_tools.catalog import tools_of
from kandev_tools.tool import Tool


class Lines:
    """A connection, as the text file that the library's stdio transport reads and writes."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer

    def __aiter__(self) -> "Lines":
        return self

    async def __anext__(self) -> str:
        try:
            return (await anext(self.reader)).decode(errors="replace")
        except (ConnectionError, ValueError):
            raise StopAsyncIteration from None

    async def write(self, text: str) -> None:
        self.writer.write(text.encode())

    async def flush(self) -> None:
        try:
            await self.writer.drain()
        except ConnectionError:
            self.reader.feed_eof()


def _describe(name: str, tool: type[Tool]) -> types.Tool:
    hints = types.ToolAnnotations(read_only_hint=tool.only_reads, open_world_hint=False)
    if tool.is_harmless:
        hints.destructive_hint = False
    return types.Tool(
        name=name, description=inspect.getdoc(tool), input_schema=tool.model_json_schema(), annotations=hints
    )


def server_for(caller: SessionIdentity) -> Server[Any]:
    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        tools = await ahead_of_writes(tools_of, caller)
        return types.ListToolsResult(tools=[_describe(name, tool) for name, tool in tools.items()])

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        tools = await ahead_of_writes(tools_of, caller)
        if params.name not in tools:
            return _result(f"There is no such tool. Choose from: {', '.join(tools)}.", failed=True)
        try:
            call = tools[params.name].model_validate(params.arguments or {})
            answer = await (in_thread if call.runs_git else in_database)(call.run, caller)
            return _result(json.dumps(answer, ensure_ascii=False))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            return _result("\n".join(problems), failed=True)
        except Refusal as refusal:
            return _result(str(refusal.message), failed=True)

    return Server("kandev", version="1", on_list_tools=list_tools, on_call_tool=call_tool)


async def serve(caller: SessionIdentity, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    server, lines = server_for(caller), cast(Any, Lines(reader, writer))
    async with stdio_server(lines, lines) as (requests, answers):
        await server.run(requests, answers, server.create_initialization_options())


def _result(text: str, *, failed: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)
