"""A real agent in a project, started by its preset's own command."""

from kandev_tasks.profiles import PRESETS
from tests.support.machine import missing, program
from tests.support.real_agents import AGENTS
from tests.support.scripted_model import ScriptedModel


def add_real_agent(project, name):
    """Its id, and the scripted model that it talks to."""
    agent, preset, server = AGENTS[name], PRESETS[name], project.server
    if not agent.is_installed:
        missing(f"npm, then run: python -m tests.support.real_agents {name}")
    program("rg", "ripgrep")
    # npx looks for a package in the folders above its own before it turns to the registry.
    (server.folder / "node_modules").symlink_to(agent.folder / "node_modules")
    model = server.cleanup.enter_context(ScriptedModel())
    env = preset.env | agent.environment(model.url, server.folder / name)
    return project.add_agent(preset.name, command=preset.command, env=env, mode=preset.mode), model
