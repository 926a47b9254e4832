"""The MCP tools that each agent gets.

The agent starts `relay`, which connects to the `door` that the runner opened for it. Behind that, `server` speaks MCP
and calls `catalog`. So a tool needs no address of the web server, and `mcp` is imported once, on first use. An
agent that starts no relay sends HTTP to the same door, and `web` answers it.
"""
