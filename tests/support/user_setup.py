"""A rule, a skill and an MCP server, where each real agent looks for them in the user's home."""

import json
import sys
from pathlib import Path

from tests.support.repositories import Checkout

SKILL = "---\nname: jam\ndescription: Makes damson jam\n---\nBoil them.\n"
RULE = "Always mention sloes.\n"
# The agent's folder, its file of rules, and the file that lists its MCP servers.
PLACES = {
    "claude": (".claude", "CLAUDE.md", "../.claude.json"),
    "codex": (".codex", "AGENTS.md", "config.toml"),
    "copilot": (".copilot", "copilot-instructions.md", "mcp-config.json"),
    "gemini": (".gemini", "GEMINI.md", "settings.json"),
    "opencode": (".config/opencode", "AGENTS.md", "opencode.json"),
    "qwen": (".qwen", "QWEN.md", "settings.json"),
}


def add_user_setup(name, home):
    """Return the MCP server's script, which a sandbox cannot see. The skill is a link, as dotfiles often are."""
    folder, rules, servers = PLACES[name]
    script = home / "tools/user_mcp_server.py"
    files = {"dotfiles/jam/SKILL.md": SKILL, f"{folder}/{rules}": RULE}
    Checkout(home).write(
        files | {"tools/user_mcp_server.py": Path(__file__).with_name("user_mcp_server.py").read_text()}
    )
    (home / folder / "skills").mkdir()
    (home / folder / "skills/jam").symlink_to(home / "dotfiles/jam")
    settings, arguments = home / folder / servers, ["-I", "-S", str(script)]
    earlier = settings.read_text() if settings.exists() else "{}"
    if name == "codex":
        settings.write_text(f'{earlier}\n[mcp_servers.orchard]\ncommand = "{sys.executable}"\nargs = {arguments}\n')
    elif name == "opencode":
        settings.write_text(
            json.dumps({"mcp": {"orchard": {"type": "local", "command": [sys.executable, *arguments]}}})
        )
    else:
        server = {"command": sys.executable, "args": arguments} | ({"tools": ["*"]} if name == "copilot" else {})
        settings.write_text(json.dumps(json.loads(earlier) | {"mcpServers": {"orchard": server}}))
    return script
