"""Calls an agent's MCP tools as that agent would."""

import asyncio
import json

from mcp import Client, StdioServerParameters


def call_tool(project, prompt, name, **arguments):
    """As the scripted agent that was given this prompt."""
    [pid] = [line["pid"] for line in project.log("prompt") if line["text"] == prompt]
    [[offer]] = [line["tools"] for line in project.log() if line["pid"] == pid and "tools" in line]
    env = {variable["name"]: variable["value"] for variable in offer["env"]}

    async def call():
        async with Client(StdioServerParameters(command=offer["command"], args=offer["args"], env=env)) as client:
            return await client.call_tool(name, arguments)

    return json.loads(asyncio.run(call()).content[0].text)
