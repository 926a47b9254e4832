"""Commands as people type them, and what is said when one does not start an agent."""

import json
import sys

import pytest

from kandev_runner.pipe import Launch
from kandev_runner.probe import try_agent
from tests.support.project import AGENT


def python(code, *words):
    return [sys.executable, "-I", "-S", "-c", code, *words]


@pytest.fixture
def scripted(tmp_path):
    return [sys.executable, "-I", "-S", str(AGENT), str(tmp_path)]


def test_a_home_folder_and_leading_variables_work_as_in_a_shell(tmp_path, monkeypatch, scripted):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "python").symlink_to(sys.executable)
    assert try_agent(Launch(["FOO=1", "~/python", *scripted[1:]], {}))["ok"]
    assert "FOO" in json.loads((tmp_path / "agent.jsonl").read_text())["env"]


def test_a_title_before_the_first_message_is_no_obstacle(scripted):
    assert try_agent(Launch(["sh", "-c", r'printf "\033]0;title\007 50%%... "; exec "$@"', "sh", *scripted], {}))["ok"]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["$HOME/bin/agent"], "No shell runs the command, so “$HOME/bin/agent”"),
        ([sys.executable, "~/agent.py"], "No shell runs the command, so “~/agent.py”"),
        (python("import os, sys; os.close(1); sys.stdin.read()"), "closed its output"),
        (python("import os; os.kill(os.getpid(), 9)"), "ended by a signal (Killed)"),
        (python(r"raise SystemExit('\x1b[91mError:\x1b[0m no config')"), "Its last output:\n\nError: no config"),
        (python("print('x' * 34_000_000)"), "larger than 32 MiB"),
    ],
)
def test_a_failed_start_says_why(command, words):
    assert words in try_agent(Launch(command, {}))["error"]


def test_a_starting_mode_that_the_agent_lacks(scripted):
    assert try_agent(Launch(scripted, {}, "yolo"))["error"].endswith("choose from: default, plan.")
    shell = [sys.executable, "-m", "kandev_runner.shell"]
    assert "has no modes" in try_agent(Launch(shell, {}, "yolo"))["error"]


def test_a_version_that_npx_took_for_an_old_node_is_pointed_out(tmp_path, scripted):
    def warning(version):
        identity = {"name": "@agentclientprotocol/claude-agent-acp", "version": version}
        (tmp_path / "identity").write_text(json.dumps(identity))
        return try_agent(Launch(scripted, {})).get("warning", "")

    assert ("Node.js 22" in warning("0.49.0"), warning("0.101.0")) == (True, "")


@pytest.mark.parametrize("mishap", ["loses-a-race", "stumbles"])
def test_a_first_start_that_lost_a_race_is_made_again(project, mishap):
    project.touch(mishap)
    session = project.session()
    project.add(session, "A")
    assert (project.until(session)["paused_reason"], project.said(session)) == (None, ["Echo: A"])
    assert not (project.script / mishap).exists()
