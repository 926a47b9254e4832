import os

import pytest

from tests.support.client import Socket
from tests.support.presets import add_preset, set_server_environment
from tests.support.project import Project
from tests.support.real_agents import chosen
from tests.support.scripted_model import ScriptedModel
from tests.support.user_setup import add_user_setup
from tests.support.waiting import wait_for


def pytest_generate_tests(metafunc):
    """TEST_AGENTS names the agents, or is `all`."""
    if "agent" in metafunc.fixturenames:
        agents = chosen(os.environ.get("TEST_AGENTS", "codex opencode").split())
        cases = [pytest.param(agent, id=agent.preset, marks=pytest.mark.xdist_group(agent.preset)) for agent in agents]
        metafunc.parametrize("agent", cases, scope="session")


def pytest_configure(config):
    config.addinivalue_line("markers", "only(name): a case for that real agent alone")


def pytest_collection_modifyitems(items):
    def applies(item):
        only = item.get_closest_marker("only")
        return not only or item.callspec.params["agent"].preset in only.args

    items[:] = filter(applies, items)


class Bench:
    """One server and one session of a real agent. The cases share them, since a start costs more than all the rest."""

    def __init__(self, server, agent):
        self.model, home = server.cleanup.enter_context(ScriptedModel()), server.folder / "user"
        set_server_environment(server, agent.environment(self.model.url, home))
        script = add_user_setup(agent.preset, home)
        self.server, self.agent, self.project = server, agent, Project(server.start())
        self.profile = add_preset(server, agent.preset)
        tested = server.ok("POST", f"/api/agents/{self.profile}/test")
        assert tested["ok"] and tested["sandbox"]["ok"], tested  # noqa: PT018
        assert [each["name"] for each in tested["sandbox"]["missing"]] == [str(script)]
        server.ok("POST", f"/api/agents/{self.profile}/share", path=str(script))
        (self.project.folder / "GEMINI.md").write_text("Always mention medlars.")
        self.session = self.project.session(self.profile, self.project.task("Quince jelly"))
        self.seen = 0

    def begin_case(self):
        if self.status()["state"] != "idle":
            Socket(self.server).ask("agent.cancel", **self.session)
            self.settle()
        for entry in self.status()["entries"]:
            Socket(self.server).queue("remove", self.session, entry_id=entry["id"])
        self.resume()
        self.seen = len(self.project.messages(self.session))
        self.model.requests.clear()

    def set_on_limit(self, choice):
        self.server.ok("PATCH", f"/api/agents/{self.profile}", on_limit=choice)

    def status(self):
        return self.project.status(self.session)

    def add(self, *prompts, **fields):
        """All at once, or the first might have failed before the second is there to be held."""
        if prompts:
            Socket(self.server).queue("auto_run.set", self.session, enabled=False)
            self.project.add(self.session, *prompts, **fields)
            self.resume()

    def resume(self):
        Socket(self.server).queue("auto_run.set", self.session, enabled=True)

    def settle(self):
        """Wait until the queue is idle or needs a person, and return its status."""
        resting = ("idle", "needs_permission")
        return wait_for(lambda: (now := self.status())["state"] in resting and now, "the agent to rest", 300)

    def run(self, *prompts, **fields):
        """To the end, allowing whatever is asked. The answers."""
        self.add(*prompts, **fields)
        while (status := self.settle())["state"] != "idle":
            self.project.answer(self.session)
        assert not status["paused_reason"], status["paused_detail"]
        return self.said()

    def messages(self, kind):
        """Those of this case."""
        return [message for message in self.project.messages(self.session)[self.seen :] if message["kind"] == kind]

    def said(self):
        return [message["text"] for message in self.messages("answer")]

    def outcomes(self):
        return [prompt["status"] for prompt in self.messages("prompt")]


# Not for the whole run, or its idle server and agent would take time from every later test.
@pytest.fixture(scope="package")
def bench(agent, pristine_install, tmp_path_factory):
    with pristine_install.copy(tmp_path_factory.mktemp(agent.preset), None) as server:
        yield Bench(server, agent)


@pytest.fixture
def case(bench):
    bench.begin_case()
    yield bench
    assert "Traceback" not in bench.server.log.read_text()
