"""What a known agent gets from the user's home. A script with the agent's name stands in for it."""

import asyncio
import json
import os
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kandev_execution import logins, renewal
from kandev_execution.entry import landlock_version
from kandev_execution.home import UnreadableSettings
from kandev_execution.known_agents import KnownAgent, known_agent
from kandev_execution.logins import without_refresh_tokens
from kandev_execution.missing_paths import Missing
from kandev_execution.npx import NotInstalled
from kandev_execution.shares import Share
from kandev_runner.assignments import launch_of
from kandev_runner.profiles import PRESETS
from kandev_tasks.models import AgentProfile
from tests.support.machine import missing, program
from tests.support.provider import LOGIN_FILES, Provider
from tests.support.repositories import Checkout
from tests.support.sandboxes import run_with, sh
from tests.support.waiting import wait_for


@pytest.fixture
def run_as(sandbox, tmp_path):
    def run_as(name, script, inside=sandbox, **env):
        Checkout(tmp_path / "agents").write({name: '#!/bin/bash -e\neval "$1"'})
        (tmp_path / "agents" / name).chmod(0o755)
        return run_with(inside, inside.folder, [str(tmp_path / "agents" / name), script], env)

    return run_as


@pytest.fixture
def provider(tmp_path, monkeypatch):
    with Provider(tmp_path) as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        yield provider


def start_renewal(agent, path):
    return subprocess.Popen([sys.executable, "-m", renewal.__name__, LOGIN_FILES[agent], path], stderr=subprocess.PIPE)


def test_an_agent_is_known_by_its_program():
    assert KnownAgent() not in [known_agent(preset.command) for preset in PRESETS.values()]
    for command in ("pnpm dlx opencode-ai@1 acp", "mise exec -- opencode", "node /srv/opencode-ai/dist/index.js"):
        assert known_agent(command.split()) == known_agent(["opencode"])
    assert known_agent(["aider", "--model", "claude-opus"]) == KnownAgent()


@pytest.mark.parametrize("agent", LOGIN_FILES)
def test_an_expired_login_is_renewed_outside_and_nothing_inside_changes_it(home, sandbox, run_as, provider, agent):
    login, place = provider.sign_in(agent, home.folder, seconds_left=-1), LOGIN_FILES[agent]
    shared = sandbox.sharing(Share(login.parent)) if agent == "opencode" else sandbox
    seen = run_as(agent, f"cat ~/{place} {login} || true; echo > ~/{place}; rm ~/{place}; echo > ~/{place}", shared)
    assert (provider.access_token in seen, "works-once" in seen) == (True, False)
    assert provider.access_token in run_as(agent, f"cat ~/{place}")
    assert (provider.renewals, provider.refresh_token in login.read_text(), login.stat().st_mode & 0o77) == (1, True, 0)
    assert sh(shared, f"cat ~/{place} {login} 2>/dev/null || echo none") == "none"


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_two_renewals_at_once_spend_one_token(home, provider, agent):
    login = provider.sign_in(agent, home.folder, seconds_left=-1)
    provider.may_answer.clear()
    first = start_renewal(agent, login)
    wait_for(lambda: provider.renewals, "the first to ask")
    with start_renewal(agent, login) as second, first:
        wait_for(lambda: second.poll() is not None or is_waiting_for_a_lock(second.pid), "the second to start")
        provider.may_answer.set()
    assert (provider.renewals, provider.refused, provider.refresh_token in login.read_text()) == (1, [], True)


def is_waiting_for_a_lock(pid):
    with open("/proc/locks") as locks:  # noqa: PTH123
        return any("->" in line and f" {pid} " in line for line in locks)


def test_a_renewal_waits_for_that_of_claude_code_itself(home, provider, monkeypatch):
    login = provider.sign_in("claude", home.folder, seconds_left=-1)
    (lock := login.with_name(".oauth_refresh.lock")).mkdir()

    def finish_its_own(seconds):
        provider.sign_in("claude", home.folder, seconds_left=8 * 3600)
        lock.rmdir()

    monkeypatch.setattr(renewal.time, "sleep", finish_its_own)
    renewal.renew(renewal.CLAUDE, login)
    assert (provider.renewals, lock.exists()) == (0, False)


def test_a_sign_in_during_a_renewal_stays_and_a_refusal_changes_nothing(home, provider):
    login = provider.sign_in("opencode", home.folder, seconds_left=-1)
    spent, newer = login.read_text(), '{"openai": {"type": "api", "key": "typed meanwhile"}}'
    provider.may_answer.clear()
    with start_renewal("opencode", login):
        wait_for(lambda: provider.renewals, "the renewal")
        login.write_text(newer)
        provider.may_answer.set()
    assert login.read_text() == newer

    provider.sign_in("opencode", home.folder, seconds_left=-1)
    provider.may_answer.clear()
    with start_renewal("opencode", login):
        wait_for(lambda: provider.renewals == 2, "the second renewal")
        login.write_text('{"half writ')
        provider.may_answer.set()
    assert provider.refresh_token in login.read_text()

    login.write_text(spent)
    assert b"Cannot renew the login" in start_renewal("opencode", login).communicate()[1]
    assert (login.read_text(), list(login.parent.iterdir())) == (spent, [login])


def test_a_prompt_waits_for_a_token_that_expired_while_the_machine_slept(home, provider, tmp_path, monkeypatch):
    monkeypatch.setattr(logins, "POLL_SECONDS", 3600)
    source = provider.sign_in("codex", home.folder, seconds_left=8 * 3600)
    login = logins.Login(LOGIN_FILES["codex"], source, tmp_path / "copy", {})

    async def wake_and_prompt():
        logins.keep_fresh([login], "token", SimpleNamespace(returncode=None))
        await asyncio.sleep(0)
        provider.sign_in("codex", home.folder, seconds_left=-1)
        await logins.renew_before_prompt("token")

    asyncio.run(wake_and_prompt())
    assert (provider.renewals, provider.access_token in login.copy.read_text()) == (1, True)


NAMES = st.sampled_from(["refreshToken", "idpRefreshToken", "refresh_token", "refresh"])
LOGINS = st.recursive(
    st.dictionaries(NAMES, st.just("works once"), min_size=1),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["tokens", "mcpOAuth", "openai"]), inner),
)


@given(LOGINS)
def test_no_refresh_token_is_copied_however_deep(login):
    assert "works once" not in json.dumps(without_refresh_tokens(login))


def test_a_key_that_never_expires_is_copied():
    login = {"github-copilot": {"type": "oauth", "refresh": "key", "access": "key", "expires": 0}}
    assert without_refresh_tokens(login) == login


def test_settings_come_read_only_and_without_history_or_other_projects(home, sandbox, run_as, monkeypatch):
    projects = {"/shop": {"mcpServers": {"own": {}}}, "/other": {"mcpServers": {"private": {}}}}
    home.write(
        {
            "dotfiles/claude/CLAUDE.md": "Rules",
            "dotfiles/skills/own/more.md": "",
            "dotfiles/jam/SKILL.md": "Jam",
            ".claude/skills/own/SKILL.md": "Own",
            ".claude/settings.json": '{"model": "opus", "sandbox": {"enabled": true}}',
            ".claude/history.jsonl": "private",
            ".claude/projects/other/log": "private",
            ".claude.json": json.dumps({"mcpServers": {"global": {}}, "projects": projects}),
            "second/config.toml": 'model = "big"\n[projects."/private"]\ntrust_level = "trusted"',
        }
    )
    (home.folder / ".claude/CLAUDE.md").symlink_to("../dotfiles/claude/CLAUDE.md")
    (home.folder / ".claude/skills/jam").symlink_to("../../dotfiles/jam")
    (home.folder / ".claude/skills/own/planted").symlink_to(home.folder / ".claude/projects")
    (home.folder / ".claude/skills/own/more.md").symlink_to(home.folder / "dotfiles/skills/own/more.md")
    Checkout(sandbox.home).write({".claude/skills/earlier/SKILL.md": ""})
    (home.folder / ".claude/skills/all").symlink_to(home.folder)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "its own")
    monkeypatch.setenv("OTHER_API_KEY", "private")
    shop = replace(sandbox, workspace="/shop")
    assert run_as(
        "claude", "cd ~/.claude; cat CLAUDE.md skills/{jam,own}/SKILL.md skills/own/more.md; echo $ANTHROPIC_API_KEY"
    ) == ("RulesJamOwnits own")
    assert json.loads(run_as("claude", "cat ~/.claude.json", shop)) == {"mcpServers": {"global": {}, "own": {}}}
    assert json.loads(run_as("claude", "cat ~/.claude/settings.json")) == {"model": "opus"}
    assert "private" not in run_as("claude", f"env; grep -Rhs private ~ {home.folder} || true", shop)
    run_as("claude", "cd ~/.claude; echo hook > settings.json; ! echo hook > CLAUDE.md; ! touch skills/jam/new")
    assert "opus" in home.read(".claude/settings.json")
    assert (home.read(".claude/CLAUDE.md"), (home.folder / "dotfiles/jam/new").exists()) == ("Rules", False)
    assert run_as("codex", "cat ~/.codex/config.toml", CODEX_HOME=f"{home.folder}/second") == 'model = "big"'
    home.write({".claude/settings.json": '{"deny": [],}'})
    with pytest.raises(UnreadableSettings, match=r"settings\.json"):
        run_as("claude", "true")


def test_a_link_that_the_sandbox_could_have_made_brings_nothing_in(home, sandbox, run_as):
    home.write({"writable/.codex/keep": "", "diary/private.md": "private"})
    for name in ("AGENTS.md", "config.toml", "auth.json"):
        (home.folder / "writable/.codex" / name).symlink_to(home.folder / "diary/private.md")
    shared = sandbox.sharing(Share(home.folder / "writable", writable=True))
    script = f"cat ~/.codex/* {home.folder}/diary/* /run/kandev/copies/* 2>/dev/null || true"
    assert run_as("codex", script, shared, HOME=f"{home.folder}/writable") == ""


def test_what_is_missing_inside_is_listed_until_it_is_shared(home, sandbox, monkeypatch, admin, api):
    servers = {
        "notes": {"command": ["node", f"{home.folder}/my notes/dist/index.js", "~/data"], "key": "{env:NOTES_KEY}"}
    }
    home.write(
        {
            ".config/opencode/opencode.json": json.dumps({"mcp": servers, "permission": {"~/.ssh": "deny"}}),
            ".config/opencode/AGENTS.md": "Never read ~/.ssh, and follow @~/style.md",
            "my notes/package.json": "{}",
            "my notes/dist/index.js": "",
            "style.md": "",
            ".npmrc": "//example.test/:_authToken=secret",
        }
    )
    for name in [name for name in os.environ if name.endswith("_API_KEY")]:
        monkeypatch.delenv(name)
    for name in ("NOTES_KEY", "GROQ_API_KEY", "OTHER_KEY"):
        monkeypatch.setenv(name, "value")
    settings = f"{home.folder}/.config/opencode/opencode.json"
    found = sandbox.missing_for(["opencode", "acp"], {}, "")
    assert set(found) == {
        Missing("path", f"{home.folder}/my notes", settings),
        Missing("path", f"{home.folder}/data", settings),
        Missing("path", f"{home.folder}/style.md", f"{home.folder}/.config/opencode/AGENTS.md"),
        Missing("variable", "NOTES_KEY", settings),
        Missing("variable", "GROQ_API_KEY"),
        Missing("tokens", f"{home.folder}/.npmrc"),
    }
    client, profile = api(admin), AgentProfile.objects.create(name="OpenCode", command=["opencode", "acp"])
    for each in [*found, *found]:
        body = {"variable" if each.kind == "variable" else "path": each.name}
        assert client.post(f"/api/agents/{profile.pk}/share", body).status_code == 200
    for refused in ({"path": "~"}, {"variable": "KANDEV_HOME"}, {}):
        assert client.post(f"/api/agents/{profile.pk}/share", refused).status_code == 400
    profile.refresh_from_db()
    shared = sandbox.sharing(*(Share(home.folder / share["path"]) for share in profile.shares))
    assert (shared.missing_for(profile.command, profile.env, ""), len(profile.shares)) == ([], 4)


def test_npx_installs_an_agent_once_where_no_task_can_change_it(home, sandbox, tmp_path):
    program("npx", "npm")
    manifest = {"name": "@fruit/agent", "version": "1.0.0", "bin": {"peel": "peel.sh"}}
    home.write({".npmrc": "offline=true", "node_modules/.keep": ""})
    Checkout(tmp_path / "node_modules/@fruit/agent").write(
        {"package.json": json.dumps(manifest), "peel.sh": '#!/bin/sh\necho "$1"; touch "$0" 2>/dev/null || echo fixed'}
    )
    (tmp_path / "node_modules/@fruit/agent/peel.sh").chmod(0o755)
    (tmp_path / "node_modules/.bin").mkdir()
    (tmp_path / "node_modules/.bin/peel").symlink_to("../@fruit/agent/peel.sh")
    # Outside, npm would run this in place of the shell.
    planted = f"script-shell={sandbox.folder}/planted"
    Checkout(sandbox.folder).write({".npmrc": planted, "planted": f"#!/bin/sh\ntouch {tmp_path}/ran"})
    (sandbox.folder / "planted").chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("django.conf.settings.HOME", tmp_path / "data")
        (tmp_path / "data").mkdir()
        said = run_with(sandbox, sandbox.folder, ["npx", "-y", "@fruit/agent", "one"], {"HOME": str(sandbox.folder)})
        with pytest.raises(NotInstalled, match="ENOTCACHED"):
            run_with(sandbox, sandbox.folder, ["npx", "-y", "@fruit/absent"], {"npm_config_offline": "true"})
    assert (said.split(), (tmp_path / "ran").exists(), (sandbox.home / ".npm").exists()) == (
        ["one", "fixed"],
        False,
        False,
    )


@pytest.mark.parametrize(
    ("fields", "asks", "goose_mode"),
    [
        ({}, True, "approve"),
        ({"approve_all": True}, False, None),
        ({"mode": "auto"}, False, None),
        ({"env": {"GOOSE_MODE": "auto"}}, False, "auto"),
        ({"env": {"INITIAL_AGENT_MODE": "agent"}}, False, None),
    ],
)
def test_a_profile_asks_unless_it_approves_everything_or_names_a_mode(fields, asks, goose_mode):
    launch = launch_of(AgentProfile(command=["goose", "acp"], **fields))
    assert (launch.asks, launch.env.get("GOOSE_MODE")) == (asks, goose_mode)


def test_codex_gets_a_bubblewrap_that_confines_writes_and_serves_nothing_else(sandbox, run_as):
    if landlock_version() < 1:
        missing("a kernel with Landlock")
    (sandbox.folder / "open").mkdir()
    inner = "-- bash -c 'touch open/a; touch b || true' --apply-seccomp-then-exec"
    assert (
        run_as("codex", f"bwrap --ro-bind / / --bind $PWD/open $PWD/open {inner} 2>/dev/null; find * -type f")
        == "open/a"
    )
    assert "cannot be done" in run_as("codex", f"! bwrap --perms 000 --tmpfs $PWD/open {inner} 2>&1")
    assert "namespace" in run_as("codex", "! bwrap --unshare-user --ro-bind / / -- ls 2>&1")
