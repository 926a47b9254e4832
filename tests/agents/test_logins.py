"""Real agents with an account's login, whose refresh token works once."""

import contextlib
import json

import psutil
import pytest

from tests.support.presets import add_preset, set_server_environment
from tests.support.project import Project
from tests.support.provider import Provider
from tests.support.real_agents import isolation
from tests.support.repositories import Checkout
from tests.support.waiting import wait_for

pytestmark = pytest.mark.only("claude", "codex", "opencode")

OPENCODE = {"model": "openai/gpt-5.5", "enabled_providers": ["openai"]}
SETTINGS = {
    ".codex/config.toml": 'model = "gpt-5.5"\nfeatures.enable_request_compression = false',
    ".config/opencode/opencode.json": json.dumps(OPENCODE),
}


def is_renewal(process):
    with contextlib.suppress(psutil.Error):
        return "kandev_execution.renewal" in process.cmdline()


def test_three_tasks_and_the_users_own_command_stay_signed_in(install, agent):
    home = Checkout(install.folder / "user")
    home.write(SETTINGS)
    provider = install.cleanup.enter_context(Provider(install.folder))
    set_server_environment(install, isolation(provider.url, home.folder) | provider.env)
    project = Project(install.start())
    profile = add_preset(install, agent.preset)
    inside = [project.session(profile) for _ in range(3)]
    # With no sandbox, the agent reads and renews the user's own file, as it does in their terminal.
    terminal = install.ok("POST", "/api/workspaces", name="Own", path=str(project.script), sandbox=False)
    outside = project.session(profile, install.ok("POST", "/api/tasks", workspace_id=terminal["id"], title="Own")["id"])

    def all_answer(word, *sessions):
        for session in sessions:
            project.add(session, word)
        for session in sessions:
            status = wait_for(lambda s=session: (now := project.status(s))["state"] == "idle" and now, "a turn", 300)
            assert not status["paused_reason"], status["paused_detail"]
            assert project.said(session)[-1].endswith(word)

    def is_saved(renewals):
        return provider.renewals == renewals and provider.refresh_token in login.read_text()

    login = provider.sign_in(agent.preset, home.folder, seconds_left=-10)
    all_answer("expired", *inside)
    all_answer("expired", outside)
    assert is_saved(1)
    copies = [path.read_text() for path in install.home.glob("run/*/copies/*")]
    assert sum(provider.access_token in copy for copy in copies) == 3
    assert not any(provider.refresh_token in copy for copy in copies)

    # It is about to expire under agents that are running.
    provider.sign_in(agent.preset, home.folder, seconds_left=600)
    wait_for(lambda: is_saved(2), "the renewal")
    all_answer("renewed", *inside, outside)

    provider.may_answer.clear()
    provider.sign_in(agent.preset, home.folder, seconds_left=600)
    wait_for(lambda: provider.renewals == 3, "the refresh token to be spent")
    renewals = list(filter(is_renewal, install.family()))
    install.crash()
    assert renewals
    for process in renewals:
        process.terminate()
    provider.may_answer.set()
    wait_for(lambda: is_saved(3), "the renewal to be saved")
    install.start()
    all_answer("killed", inside[0], outside)
    assert (provider.renewals, provider.refused) == (3, [])
