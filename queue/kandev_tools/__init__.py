"""The MCP tools that each agent gets.

The agent starts `relay`, which connects to the Unix socket that `listener` opened for it. Behind that, `server` speaks
MCP and calls `catalog`. So a tool needs no network, and `mcp` is imported once, on first use. For an agent that takes
only HTTP, Kandev starts the relay beside it, where it passes a port on to `web`.
"""
