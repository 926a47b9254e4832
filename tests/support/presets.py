"""A real agent in a project, started by its preset's own command."""

from kandev_runner.profiles import PRESETS
from tests.support.machine import missing, program
from tests.support.real_agents import AGENTS
from tests.support.scripted_model import ScriptedModel

# A developer's own keys and settings must not reach an agent.
INHERITED = ("KANDEV_", "PATH", "PYTHON", "LANG", "LC_")


def set_server_environment(server, variables):
    """For a server that has yet to start."""
    kept = {name: value for name, value in server.env.items() if name.startswith(INHERITED)}
    server.env = kept | {"TMPDIR": str(server.folder)} | variables


def add_preset(server, name, **variables):
    """Return the new profile's id."""
    agent, preset = AGENTS[name], PRESETS[name]
    if not agent.is_installed:
        missing(f"npm, then run: python -m tests.support.real_agents {name}")
    program("rg", "ripgrep")
    # npx looks for a package in the folders above its own before it turns to the registry.
    for part in (agent.package, *(f".bin/{each}" for each in agent.manifest["bin"])):
        (link := server.folder / "node_modules" / part).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(agent.folder / "node_modules" / part)
    fields = {"name": preset.name, "command": preset.command, "env": preset.env | variables, "mode": preset.mode}
    return server.ok("POST", "/api/agents", **fields)["id"]


def add_real_agent(project, name):
    """Return its id, and the scripted model that it talks to."""
    server = project.server
    model = server.cleanup.enter_context(ScriptedModel())
    return add_preset(server, name, **AGENTS[name].environment(model.url, server.folder / name)), model
