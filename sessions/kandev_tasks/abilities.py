"""What a kind of agent can do. Callers ask this, and never which agent it is."""

from dataclasses import dataclass

# The id of the built-in profile that runs prompts as scripts.
SHELL = "shell"


@dataclass(frozen=True)
class Abilities:
    # It reads a prompt as words. Otherwise a prompt is a script, and no text that a person did not mean to run goes in.
    converses: bool = True
    # In joined scripts, one failing command would skip the rest.
    takes_joined_prompts: bool = True
    asks_permission: bool = True
    # A turn's outcome is a test's result, and not just the end of an answer.
    gives_verdicts: bool = False
    # It is part of Kandev, so its profile cannot be changed.
    built_in: bool = False
    icon: str = "agent"


CODING_AGENT = Abilities()
BUILT_IN = {
    SHELL: Abilities(
        converses=False,
        takes_joined_prompts=False,
        asks_permission=False,
        gives_verdicts=True,
        built_in=True,
        icon="terminal",
    )
}
SCRIPT_RUNNERS = [agent_id for agent_id, abilities in BUILT_IN.items() if not abilities.converses]


def abilities_of(agent_id: str | None) -> Abilities:
    return BUILT_IN.get(agent_id or "", CODING_AGENT)
