"""What each known agent keeps in the user's home, and which of it goes into a sandbox. History never does."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kandev_execution.mounts import OWN_COPIES

# Takes a file's text and the workspace's folder.
Filter = Callable[[str, Path | None], str]
LAUNCHERS = {*("npx", "bunx", "pnpx", "node", "env"), *("npm", "pnpm", "yarn", "bun", "mise"), *("dlx", "exec", "x")}
ANY_PROVIDERS_KEY = r"\w+_API_KEY"


@dataclass(frozen=True)
class KnownAgent:
    """Paths are below the user's home."""

    # The agent gets a copy of each, with no refresh token that works only once.
    logins: tuple[str, ...] = ()
    # Skills, commands, subagents, rules and settings: patterns for what it may read.
    setup: tuple[str, ...] = ()
    # Files that also hold something else. It gets a copy of what the filter leaves.
    filtered: Mapping[str, Filter] = field(default_factory=dict)
    # A pattern for the server's variables that are the agent's own, and one for those that an admin must share.
    own_variables: str = ""
    optional_variables: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    # It runs each command in bubblewrap.
    nests_bubblewrap: bool = False
    # Its first start unpacks it into the user's home.
    unpacks: bool = False
    # Its provider's, and those that it goes on without. A base URL in its settings counts too.
    hosts: tuple[str, ...] = ()
    telemetry: tuple[str, ...] = ()
    # A pattern for the host of each request that it makes as it starts, and goes on without. The work may need these.
    errands: tuple[str, ...] = ()
    # Its settings name them.
    has_many_providers: bool = False


def _claude_state(text: str, workspace: Path | None) -> str:
    """Keep the account and the MCP servers, with those that were added for this workspace alone."""
    state = json.loads(text)
    kept = ("oauthAccount", "primaryApiKey", "customApiKeyResponses", "hasCompletedOnboarding", "userID")
    local = state.get("projects", {}).get(str(workspace), {})
    servers = state.get("mcpServers", {}) | local.get("mcpServers", {})
    enabled = {name: server for name, server in servers.items() if name not in local.get("disabledMcpServers", [])}
    return json.dumps({name: state[name] for name in kept if name in state} | {"mcpServers": enabled})


def _claude_settings(text: str, workspace: Path | None) -> str:
    """Leave out its own sandbox, which cannot start inside ours."""
    return json.dumps({name: value for name, value in json.loads(text).items() if name != "sandbox"})


def _codex_settings(text: str, workspace: Path | None) -> str:
    """Leave out the list of projects. Not with tomllib, which refuses the newer TOML that Codex takes."""
    return re.sub(r"(?ms)^\[projects\b.*?(?=^\[(?!projects\b)|\Z)", "", text)


def _copilot_state(text: str, workspace: Path | None) -> str:
    state = json.loads(re.sub(r"(?m)^\s*//.*", "", text))
    return json.dumps({name: value for name, value in state.items() if "trusted" not in name})


def _unchanged(text: str, workspace: Path | None) -> str:
    return text


def _below(folder: str, names: str) -> tuple[str, ...]:
    return tuple(f"{folder}/{name}" for name in names.split())


SHARED_SKILLS = ".agents/skills"
KNOWN_AGENTS = {
    "claude": KnownAgent(
        logins=(".claude/.credentials.json",),
        setup=(
            *_below(".claude", "*.md agents commands hooks output-styles rules skills"),
            *_below(".claude/plugins", "*.json cache marketplaces"),
        ),
        filtered={".claude.json": _claude_state, ".claude/settings.json": _claude_settings},
        own_variables="ANTHROPIC_.+|CLAUDE_CODE_(?!TMPDIR|SSE_PORT|ENTRYPOINT).+",
        optional_variables="AWS_BEARER_TOKEN_BEDROCK|CLOUD_ML_REGION",
        # It would replace a link to its login, and then miss the next renewal.
        env={"CLAUDE_SECURESTORAGE_CONFIG_DIR": str(OWN_COPIES)},
        hosts=("api.anthropic.com", "platform.claude.com"),
        telemetry=("statsig.anthropic.com", "*.sentry.io", "*.datadoghq.com"),
    ),
    "codex": KnownAgent(
        logins=_below(".codex", "auth.json .credentials.json"),
        # It unpacks its built-in skills beside the user's, so that folder must be the sandbox's own.
        setup=(
            *_below(
                ".codex", "*.md *.config.toml .env agents hooks hooks.json plugins/cache prompts rules skills/[!.]*"
            ),
            SHARED_SKILLS,
        ),
        filtered={".codex/config.toml": _codex_settings},
        own_variables="OPENAI_.+|CODEX_API_KEY",
        nests_bubblewrap=True,
        hosts=("api.openai.com", "auth.openai.com", "chatgpt.com"),
        telemetry=("ab.chatgpt.com",),
        # For its catalog of plugins.
        errands=(r"github\.com", r"api\.github\.com"),
    ),
    "gemini": KnownAgent(
        logins=(".gemini/mcp-oauth-tokens.json",),
        setup=(*_below(".gemini", "*.md .env agents commands extensions hooks policies skills"), SHARED_SKILLS),
        # It renews its token in memory. Google's refresh token works many times, so a copy signs nobody out.
        filtered=dict.fromkeys(
            _below(".gemini", "oauth_creds.json gemini-credentials.json google_accounts.json settings.json"), _unchanged
        ),
        own_variables="GEMINI_(API_KEY|MODEL)|GOOGLE_(API_KEY|CLOUD_.+|GENAI_.+|GEMINI_.+)",
        optional_variables="GOOGLE_APPLICATION_CREDENTIALS",
        env={"GEMINI_SANDBOX": "false"},
        hosts=tuple(f"{name}.googleapis.com" for name in ("cloudcode-pa", "generativelanguage", "oauth2", "www")),
        telemetry=("play.googleapis.com",),
    ),
    "opencode": KnownAgent(
        logins=_below(".local/share/opencode", "auth.json mcp-auth.json"),
        setup=(
            *_below(".config/opencode", "*.md agent agents command commands mode modes plugin plugins prompts"),
            *_below(".config/opencode", "skill skills tool tools"),
            *(".cache/opencode/models.json", ".claude/CLAUDE.md", ".claude/skills", SHARED_SKILLS),
        ),
        filtered=dict.fromkeys(_below(".config/opencode", "config.json opencode.json opencode.jsonc"), _unchanged),
        own_variables="OPENCODE_(?!SERVER_|CONFIG_DIR).+",
        optional_variables=ANY_PROVIDERS_KEY,
        # The second is its catalog of models, which names its providers' addresses.
        hosts=("opencode.ai", "models.opencode.ai"),
        # For its package for plugins.
        errands=(r"registry\..+",) * 2,
        has_many_providers=True,
    ),
    "qwen": KnownAgent(
        logins=_below(".qwen", "oauth_creds.json mcp-oauth-tokens.json"),
        setup=(*_below(".qwen", "*.md .env agents commands extensions hooks rules skills workflows"), SHARED_SKILLS),
        filtered={".qwen/settings.json": _unchanged},
        own_variables="DASHSCOPE_API_KEY|OPENAI_(API_KEY|BASE_URL|MODEL)",
        optional_variables=ANY_PROVIDERS_KEY,
        env={"QWEN_SANDBOX": "false"},
        hosts=("chat.qwen.ai", "portal.qwen.ai", "dashscope.aliyuncs.com"),
        telemetry=("*.rum.aliyuncs.com",),
    ),
    "copilot": KnownAgent(
        setup=(
            *_below(".copilot", "*.md agents extensions hooks installed-plugins instructions skills"),
            *(".copilot/mcp-config.json", ".copilot/lsp-config.json", ".cache/copilot/pkg/*-*/*", SHARED_SKILLS),
        ),
        filtered={".copilot/config.json": _copilot_state, ".copilot/settings.json": _unchanged},
        own_variables="COPILOT_(GITHUB_TOKEN|MODEL|OFFLINE|PROVIDER_.+)",
        optional_variables="GH_TOKEN|GITHUB_TOKEN",
        # Each task would download every new version for itself.
        env={"COPILOT_AUTO_UPDATE": "false"},
        unpacks=True,
        hosts=("api.github.com", "*.githubcopilot.com"),
        telemetry=("copilot-telemetry.githubusercontent.com", "*.exp-tas.com", "*.applicationinsights.azure.com"),
    ),
    "goose": KnownAgent(
        setup=(*_below(".config/goose", "*.md .goosehints config.yaml recipes secrets.yaml skills"), SHARED_SKILLS),
        own_variables="GOOSE_.+",
        optional_variables=ANY_PROVIDERS_KEY,
        has_many_providers=True,
    ),
}


def known_agent(command: Sequence[str]) -> KnownAgent:
    """Look up the command's program. Later words are its arguments, where an agent's name may be a model's."""
    words = (word for word in command if not word.startswith("-") and "=" not in word)
    program = next((word for word in words if Path(word).name not in LAUNCHERS), "")
    # A script such as dist/index.js is known by its package's folder.
    names = Path(program).parts[::-1][: 3 if program.endswith("js") else 1]
    return next(filter(None, (KNOWN_AGENTS.get(re.split("[-@]", name)[0]) for name in names)), KnownAgent())
