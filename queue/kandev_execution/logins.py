"""What each known agent needs from the user's home to stay signed in.

A file is writable only if the agent renews its token there and it can name no command, hook or server.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from kandev_execution.shares import Share

# By the name of the package or program: the files to write, and the files and folders to read.
LOGINS = {
    "claude": ([".claude/.credentials.json"], [".claude/CLAUDE.md"]),
    "codex": ([".codex/auth.json"], [".codex/config.toml", ".codex/AGENTS.md"]),
    "gemini": ([".gemini/oauth_creds.json"], [".gemini/settings.json", ".gemini/google_accounts.json"]),
    "opencode": (
        [],
        [
            ".local/share/opencode/auth.json",
            ".config/opencode/opencode.json",
            ".config/opencode/opencode.jsonc",
            ".cache/opencode/models.json",
        ],
    ),
    "qwen": ([], [".qwen/oauth_creds.json", ".qwen/settings.json"]),
    "copilot": ([], [".copilot/config.json"]),
    "goose": ([], [".config/goose/config.yaml", ".config/goose/secrets.yaml"]),
}
LAUNCHERS = {"npx", "bunx", "pnpx", "node", "env"}


def login_of(command: Sequence[str]) -> list[Share]:
    """Later words are the agent's own arguments, where another agent's name may be that of a model."""
    names = (word.rpartition("/")[2] for word in command if not word.startswith("-") and "=" not in word)
    program = next((name for name in names if name not in LAUNCHERS), "")
    writable, readable = LOGINS.get(re.split("[-@]", program)[0], ([], []))
    return [Share(Path.home() / name, name in writable) for name in [*writable, *readable]]
