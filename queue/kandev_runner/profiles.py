import json
import re
from dataclasses import dataclass, field
from typing import Any

from django.db.models import ProtectedError
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from kandev.core.errors import Conflict, Invalid
from kandev.core.wakeups import announce
from kandev_execution.network.allowed_hosts import RULES_TOPIC
from kandev_execution.network.hosts import clean_hosts
from kandev_execution.shares import clean_shares
from kandev_tasks.models import AgentProfile

VARIABLE_NAME = re.compile(r"(?!KANDEV_)[A-Za-z_][A-Za-z0-9_]*")
BAD_NAME = gettext_lazy("A variable's name has letters, digits and _, and does not start with KANDEV_ or a digit.")


@dataclass(frozen=True)
class Preset:
    """A profile's starting values. Each makes its agent ask before it writes, where the agent can be told to."""

    name: str
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    mode: str = ""


# These agents write without asking unless a variable says otherwise. Any other agent ignores them.
OPENCODE_ASKS = {"OPENCODE_PERMISSION": json.dumps({"edit": "ask", "bash": "ask"})}
GOOSE_ASKS = {"GOOSE_MODE": "approve"}
ASKING_VARIABLES = OPENCODE_ASKS | GOOSE_ASKS

PRESETS = {
    "claude": Preset("Claude Code", ["npx", "-y", "@agentclientprotocol/claude-agent-acp"], mode="default"),
    "codex": Preset("Codex", ["npx", "-y", "@agentclientprotocol/codex-acp"], mode="read-only"),
    # Each worktree is a new folder. Unless it is trusted, Gemini gets no tools and skips GEMINI.md.
    "gemini": Preset(
        "Gemini CLI", ["npx", "-y", "@google/gemini-cli", "--acp"], env={"GEMINI_CLI_TRUST_WORKSPACE": "true"}
    ),
    "opencode": Preset("OpenCode", ["npx", "-y", "opencode-ai", "acp"], env=OPENCODE_ASKS),
    "qwen": Preset("Qwen Code", ["npx", "-y", "@qwen-code/qwen-code", "--acp"], mode="default"),
    "copilot": Preset("Copilot", ["npx", "-y", "@github/copilot", "--acp"]),
    "goose": Preset("Goose", ["goose", "acp"], env=GOOSE_ASKS),
}


def split_variables(command: list[str]) -> tuple[dict[str, str], list[str]]:
    """Split a command into the NAME=value words before its program, and the rest."""
    variables = {}
    for word in command[:-1]:
        name, equals, value = word.partition("=")
        if not (equals and VARIABLE_NAME.fullmatch(name)):
            break
        variables[name], command = value, command[1:]
    return variables, command


def save_profile(profile: AgentProfile, **fields: Any) -> AgentProfile:
    if profile.abilities.built_in:
        raise Conflict(_("The Shell agent is built in and cannot be changed."))
    if "shares" in fields:
        fields["shares"] = clean_shares(fields["shares"])
    if "allowed_hosts" in fields:
        fields["allowed_hosts"] = clean_hosts(fields["allowed_hosts"])
    for name, value in fields.items():
        setattr(profile, name, value)
    if not profile.command or not profile.command[0]:
        raise Invalid(_("Give the command that starts the agent."))
    if not all(VARIABLE_NAME.fullmatch(name) for name in profile.env):
        raise Invalid(str(BAD_NAME))
    _check_fallback(profile)
    profile.save()
    announce(RULES_TOPIC)
    return profile


def _check_fallback(profile: AgentProfile) -> None:
    if profile.fallback_agent_id is None and profile.on_limit != AgentProfile.OnLimit.HAND_OVER:
        return
    if not AgentProfile.objects.conversing().exclude(pk=profile.pk).filter(pk=profile.fallback_agent_id).exists():
        raise Invalid(_("Choose the agent to hand over to: another one, and not Shell."))


def delete_profile(profile: AgentProfile) -> None:
    if profile.abilities.built_in:
        raise Conflict(_("The Shell agent is built in and cannot be changed."))
    relying = AgentProfile.objects.filter(on_limit=AgentProfile.OnLimit.HAND_OVER, fallback_agent=profile)
    if other := relying.first():
        raise Conflict(_("%s hands over to this agent at its usage limit. Change that first.") % other.name)
    try:
        profile.delete()
    except ProtectedError:
        raise Conflict(_("Sessions or steps still use this agent. Delete or change them first.")) from None
