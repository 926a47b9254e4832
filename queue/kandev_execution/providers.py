"""Finds the hosts of an agent's provider, from its variables and from the user's own settings for it."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from kandev_execution.home import Home
from kandev_execution.known_agents import KnownAgent
from kandev_execution.network.hosts import Pattern, Target, patterns

BASE_URL = re.compile(
    r"(?i)\w*(base_?url|api_base|api_url)|(\w+_)?(endpoint(_url)?)|(OLLAMA|OPENAI|ANTHROPIC|LITELLM)_HOST"
)
SETTINGS_FILE = re.compile(r".*(\.toml|/\.env|/config\.yaml)")
SETTING = re.compile(r"""(?<![\w-])([\w-]+)["']?[ \t]*[=:][ \t]*["']?((?:\$?\{env:)?[^\s"',{}]+\}?)""")
COMMENT = re.compile(r"(?m)^[ \t]*(#|//).*")
# An MCP server's settings may name an address too, which is no provider's.
MCP_TABLE = re.compile(r"(?ms)^\[mcp_servers\b.*?(?=^\[(?!mcp_servers\b)|\Z)")
OPENCODE_CATALOG = ".cache/opencode/models.json"
# For agents that speak to many, by the name that their settings use. OpenCode's catalog has the addresses of the rest.
PROVIDERS = {
    "anthropic": "api.anthropic.com",
    "cerebras": "api.cerebras.ai",
    "cohere": "api.cohere.com",
    "deepinfra": "api.deepinfra.com",
    "deepseek": "api.deepseek.com",
    "gemini": "generativelanguage.googleapis.com",
    "github-copilot": "api.github.com *.githubcopilot.com",
    "google": "generativelanguage.googleapis.com",
    "groq": "api.groq.com",
    "mistral": "api.mistral.ai",
    "openai": "api.openai.com chatgpt.com auth.openai.com",
    "openrouter": "openrouter.ai",
    "perplexity": "api.perplexity.ai",
    "togetherai": "api.together.xyz",
    "vercel": "ai-gateway.vercel.sh",
    "xai": "api.x.ai",
}
LOCAL_PROVIDERS = {"ollama": "localhost:11434", "lmstudio": "localhost:1234"}


def provider_hosts(agent: KnownAgent, home: Home) -> frozenset[Pattern]:
    """Return the hosts of the agent's provider. `home` must have its files. Read nothing that a sandbox writes."""
    files = [*home.copies.values(), *(text for _place, _path, text in _settings_files(agent, home))]
    settings = [*(pair for text in files for pair in settings_in(text)), *home.variables.items()]
    settings += settings_in(home.variables.get("OPENCODE_CONFIG_CONTENT", ""))
    values = dict(settings)
    urls = [_expanded(value, values) for name, value in settings if BASE_URL.fullmatch(name)]
    if (ollama := values.get("OLLAMA_HOST")) and "://" not in ollama:
        urls.append(f"http://{ollama}" if ":" in ollama else f"http://{ollama}:11434")
    chosen = {value for name, value in settings if re.fullmatch("(?i)(model|oss|goose)_provider", name)}
    found = [*agent.hosts, *(host for name, host in LOCAL_PROVIDERS.items() if name in chosen)]
    if agent.has_many_providers:
        chosen |= _named_providers(settings, home)
        found += [host for name in chosen for host in PROVIDERS.get(name, "").split()]
        urls += _catalog_urls(chosen, home)
    found += _cloud_hosts(values, chosen)
    return patterns([*found, *(target.authority for target in map(Target.of_url, urls) if target)])


def settings_in(text: str) -> list[tuple[str, str]]:
    """List the names and values in JSON, TOML, YAML or a .env, at any depth. A table of JSON is listed by its names."""
    text = COMMENT.sub("", text)
    with suppress(ValueError, RecursionError):
        return list(_members("", json.loads(re.sub(r",(\s*[}\]])", r"\1", text))))
    return SETTING.findall(MCP_TABLE.sub("", text))


def _members(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and not name.lower().startswith("mcp"):
        for each, inner in value.items():
            yield name, each
            yield from _members(each, inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _members(name, inner)
    elif isinstance(value, str | int):
        yield name, str(value)


def _settings_files(agent: KnownAgent, home: Home) -> Iterator[tuple[str, Any, str]]:
    return home.read(place for place in agent.setup if SETTINGS_FILE.fullmatch(place))


def _expanded(value: str, values: Mapping[str, str]) -> str:
    """Fill in a variable, as OpenCode's `{env:NAME}` and Qwen's `$NAME` do."""
    return re.sub(r"\{env:(\w+)\}|\$\{?(\w+)\}?", lambda found: values.get(found[1] or found[2], ""), value)


def _named_providers(settings: Iterable[tuple[str, str]], home: Home) -> set[str]:
    """Find those that have a key, a login, settings or a chosen model."""
    named = set()
    for name, value in settings:
        if name in ("provider", "enabled_providers", "model", "small_model"):
            named.add(value.partition("/")[0])
        elif name.endswith("_API_KEY"):
            named.add(name.partition("_")[0].lower())
    for login in home.logins:
        with suppress(OSError):
            named |= {value for name, value in settings_in(login.source.read_text(errors="replace")) if not name}
    return named


def _catalog_urls(names: set[str], home: Home) -> Iterator[str]:
    for _place, _path, text in home.read([OPENCODE_CATALOG]):
        with suppress(ValueError, AttributeError):
            for name, provider in json.loads(text).items():
                if name in names or not home.variables.keys().isdisjoint(provider.get("env", [])):
                    yield str(provider.get("api", ""))


def _cloud_hosts(values: Mapping[str, str], chosen: set[str]) -> Iterator[str]:
    def is_on(*names: str) -> bool:
        return any(values.get(name, "").lower() in ("1", "true") for name in names)

    if is_on("CLAUDE_CODE_USE_BEDROCK") or chosen & {"amazon-bedrock", "aws_bedrock"}:
        region = values.get("AWS_REGION") or values.get("region") or "us-east-1"
        yield from (f"{service}.{region}.amazonaws.com" for service in ("bedrock", "bedrock-runtime", "sts"))
    if is_on("CLAUDE_CODE_USE_VERTEX", "GOOGLE_GENAI_USE_VERTEXAI") or "google-vertex" in chosen:
        regions = [values[name] for name in ("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION") if name in values]
        yield from (f"{region}-aiplatform.googleapis.com" for region in regions)
        yield from ("aiplatform.googleapis.com", "oauth2.googleapis.com")
