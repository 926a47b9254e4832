"""The real agents: which version is tested, and what keeps each to a scratch home and the scripted model.

`python -m tests.support.real_agents NAME...` installs them, each in a folder of its own.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

TOOLS = Path(__file__).parents[2] / ".tools"
KEY = "scripted-key"
# Where `make agents` puts a Node.js that is new enough for all of them.
PATH = f"{TOOLS / 'node22/bin'}{os.pathsep}{os.environ['PATH']}"


def isolation(url, home):
    """Variables that keep any agent to this home, and send its requests to the scripted model."""
    home.mkdir(exist_ok=True)
    folders = {"CACHE": ".cache", "CONFIG": ".config", "DATA": ".local/share", "STATE": ".local/state"}
    return {
        "HOME": str(home),
        "PATH": PATH,
        **{f"XDG_{kind}_HOME": str(home / folder) for kind, folder in folders.items()},
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "npm_config_registry"), url),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
        "NODE_USE_ENV_PROXY": "1",
        "npm_config_offline": "true",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        **{f"OPENCODE_DISABLE_{part}": "1" for part in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD")},
    }


def claude(url, home):
    return {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }


def codex(url, home):
    provider = {"name": "Scripted", "base_url": f"{url}/v1", "requires_openai_auth": True}
    provider |= {"request_max_retries": 0, "stream_max_retries": 0}
    settings = [
        'model = "gpt-5.5"',
        'model_provider = "scripted"',
        "analytics.enabled = false",
        *(f"model_providers.scripted.{name} = {json.dumps(value)}" for name, value in provider.items()),
    ]
    write(home / ".codex/config.toml", "\n".join(settings))
    return {"OPENAI_API_KEY": KEY}


def copilot(url, home):
    return {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_MODEL": "gpt-4.1",
        "COPILOT_AUTO_UPDATE": "false",
    }


def gemini(url, home):
    settings = {"general": {"maxAttempts": 1}, "privacy": {"usageStatisticsEnabled": False}}
    write(home / ".gemini/settings.json", json.dumps(settings))
    return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY, "GEMINI_MODEL": "gemini-2.5-flash"}


def opencode(url, home):
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1", "apiKey": KEY}}
    models = {
        "first": {"limit": {"context": 200_000, "output": 1000}},
        "second": {"reasoning": True, "variants": {level: {"reasoningEffort": level} for level in ("low", "high")}},
    }
    config = {
        "model": "mock/first",
        "enabled_providers": ["mock"],
        "share": "disabled",
        "provider": {"mock": provider | {"models": models}},
    }
    return {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1"}


def qwen(url, home):
    model = {"baseUrl": f"{url}/v1", "envKey": "OPENAI_API_KEY", "generationConfig": {"maxRetries": 0}}
    settings = {
        "modelProviders": {"openai": [model | {"id": name} for name in ("first", "second")]},
        "model": {"name": "first"},
        # These send requests of their own, after each turn.
        "memory": dict.fromkeys(("enableManagedAutoMemory", "enableManagedAutoDream", "enableAutoSkill"), False),
        "ui": {"enableFollowupSuggestions": False},
        "security": {"auth": {"selectedType": "openai"}},
        "privacy": {"usageStatisticsEnabled": False},
    }
    write(home / ".qwen/settings.json", json.dumps(settings))
    return {"OPENAI_API_KEY": KEY}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def call(tool, **arguments):
    """A prompt that makes the scripted model call that tool."""
    return f"CALL {tool} {json.dumps(arguments)}"


FRUIT = {
    "question": "Which fruit?",
    "header": "Fruit",
    "options": [{"label": "Quince", "description": "Hard"}, {"label": "Fig", "description": "Soft"}],
}


@dataclass(frozen=True)
class RealAgent:
    preset: str
    package: str
    version: str
    # Writes its settings into a scratch home, and gives its variables.
    configure: Callable[[str, Path], dict]
    # Prompts: one that writes "hello" to the path FILE, one that runs COMMAND, and one that calls Kandev's get_task.
    write: str
    run: str
    get_task: str
    # A model that it offers, and how a request to the provider names that one.
    other_model: tuple[str, str] | None = None
    ask: str | None = None

    @property
    def folder(self):
        return TOOLS / "agents" / self.preset

    @property
    def manifest(self):
        path = self.folder / "node_modules" / self.package / "package.json"
        return json.loads(path.read_text()) if path.exists() else {}

    @property
    def is_installed(self):
        return self.manifest.get("version") == self.version

    def install(self):
        options = ["--no-save", "--no-package-lock", "--no-audit", "--no-fund"]
        # OpenCode's script puts its program where npx looks for it.
        options += [] if self.preset == "opencode" else ["--ignore-scripts"]
        command = ["npm", "install", "--prefix", self.folder, *options, f"{self.package}@{self.version}"]
        subprocess.run(command, env=os.environ | {"PATH": PATH}, check=True)

    def environment(self, url, home):
        return isolation(url, home) | self.configure(url, home)


ALL = [
    RealAgent(
        "claude",
        "@agentclientprotocol/claude-agent-acp",
        "0.101.0",
        claude,
        write=call("Write", file_path="FILE", content="hello"),
        run=call("Bash", command="COMMAND"),
        get_task=call("mcp__kandev__get_task"),
        other_model=("haiku", '"model":"claude-haiku'),
        ask=call("AskUserQuestion", questions=[FRUIT | {"multiSelect": False}]),
    ),
    RealAgent(
        "codex",
        "@agentclientprotocol/codex-acp",
        "2.13.0",
        codex,
        write=call(
            "exec_command", cmd="apply_patch <<E\n*** Begin Patch\n*** Add File: FILE\n+hello\n*** End Patch\nE"
        ),
        # Outside its sandbox, which not every machine can make.
        run=call("exec_command", cmd="COMMAND", sandbox_permissions="require_escalated", justification="A test"),
        get_task=call("mcp__kandev.get_task"),
        other_model=("gpt-6-sol", '"model":"gpt-6-sol"'),
        ask=call("request_user_input", questions=[FRUIT | {"id": "fruit"}]),
    ),
    RealAgent(
        "gemini",
        "@google/gemini-cli",
        "0.72.0",
        gemini,
        write=call("write_file", file_path="FILE", content="hello"),
        run=call("run_shell_command", command="COMMAND"),
        get_task=call("get_task"),
        other_model=("gemini-2.5-pro", "/gemini-2.5-pro:"),
    ),
    RealAgent(
        "copilot",
        "@github/copilot",
        "1.0.102",
        copilot,
        write=call("create", path="FILE", file_text="hello"),
        run=call("bash", command="COMMAND", description="A test"),
        get_task=call("get_task"),
    ),
    RealAgent(
        "opencode",
        "opencode-ai",
        "1.19.5",
        opencode,
        write=call("write", filePath="FILE", content="hello"),
        run=call("bash", command="COMMAND", description="A test"),
        get_task=call("get_task"),
        other_model=("mock/second", '"model":"second"'),
    ),
    RealAgent(
        "qwen",
        "@qwen-code/qwen-code",
        "0.24.4",
        qwen,
        write=call("write_file", file_path="FILE", content="hello"),
        run=call("run_shell_command", command="COMMAND"),
        get_task=call("tool_call", name="mcp__kandev__get_task", arguments={}),
        other_model=("second(openai)", '"model":"second"'),
        ask=call("ask_user_question", questions=[FRUIT | {"multiSelect": False}]),
    ),
]
AGENTS = {agent.preset: agent for agent in ALL}


def chosen(names):
    return ALL if names == ["all"] else [AGENTS[name] for name in names]


if __name__ == "__main__":
    for agent in chosen(sys.argv[1:]):
        if not agent.is_installed:
            agent.install()
