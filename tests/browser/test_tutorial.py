"""docs/tutorial.md, with the commands and the words that are on that page. OpenCode is real, and its model a script."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from tests.support.machine import missing, program
from tests.support.pictures import DOCS, take_picture
from tests.support.real_agents import AGENTS
from tests.support.scripted_model import Call, Handler, ScriptedModel
from tests.support.server import PASSWORD, Server
from tests.support.waiting import wait_for

TEXT = (DOCS / "tutorial.md").read_text()
PROSE = " ".join(TEXT.split())
MAKE_PROJECT, START, CHECK = re.findall(r"```sh\n(.*?)```", TEXT, re.DOTALL)
[OUTPUT] = re.findall(r"```text\n(.*?)```", TEXT, re.DOTALL)
OPENCODE = AGENTS["opencode"]


def named(label):
    assert f"**{label}**" in PROSE, f"the tutorial does not name {label}"
    return label


def fill_in(part, label):
    """With what the tutorial says to type there."""
    part.get_by_label(label).fill(re.search(rf"`([^`]+)` as the \*\*{label}\*\*", PROSE)[1])


def press(part, name, role="button"):
    part.get_by_role(role, name=named(name), exact=True).click()


def fix_the_greeting(handler, wire, body):
    request = json.loads(body)
    if not list(wire.tools(request)):
        return handler.stream(wire.reply(["A title"], None))
    if any(role == "tool" for role, _ in wire.read(request)):
        return handler.stream(wire.reply(['`greet.sh` now says "Hello", as the test expects.'], None))
    edit = {"filePath": "greet.sh", "oldString": "Hi", "newString": "Hello"}
    return handler.stream(wire.reply([], Call("edit", edit)))


@pytest.fixture
def machine(tmp_path):
    """A home with a clone in which all is installed, and OpenCode where npx finds it, so nothing is downloaded."""
    if not OPENCODE.is_installed:
        missing("npm, then run: python -m tests.support.real_agents opencode")
    program("rg", "ripgrep")
    program("bwrap", "bubblewrap")
    home, clone = tmp_path / "user", tmp_path / "kandev"
    for folder in (home, clone / ".venv"):
        folder.mkdir(parents=True)
    (home / ".gitconfig").write_text("[user]\nname = Tutorial\nemail = tutorial@localhost\n")
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy2(DOCS.parent / name, clone)
    (clone / ".venv/bin").symlink_to(Path(sys.executable).parent)
    (clone / ".venv/installed-audio").touch()
    (tmp_path / "node_modules").symlink_to(OPENCODE.folder / "node_modules")

    with Server(clone) as server:
        unwanted = ("KANDEV_", "XDG_", "DJANGO_", "MAKE", "GIT_")
        server.env = {name: value for name, value in server.env.items() if not name.startswith(unwanted)}
        server.env |= {"HOME": str(home), "ARGS": f"--port {server.port}"}
        yield server
        # make passes no signal on.
        for process in server.family()[1:2] if server.process else ():
            process.terminate()
            server.process.wait(60)


def run(script, server):
    return subprocess.run(["bash", "-ec", script], env=server.env, check=True, capture_output=True, text=True).stdout


def test_from_a_clone_to_a_merged_task(machine, tabs, monkeypatch, tmp_path):
    monkeypatch.setattr(Handler, "answer", fix_the_greeting)
    model = machine.cleanup.enter_context(ScriptedModel())
    run(MAKE_PROJECT, machine)
    with pytest.raises(subprocess.CalledProcessError):
        run(CHECK, machine)

    with machine.log.open("w") as log:
        machine.process = psutil.Popen(START.split(), cwd=machine.folder, env=machine.env, stdout=log, stderr=log)
    wait_for(machine.answers, "the server to start", 180)
    link = wait_for(lambda: re.search(r"http\S+/setup/\w+", machine.log.read_text()), "a link")
    page = tabs.open(machine, user=None, viewport={"width": 1280, "height": 720})
    page.goto(link[0])
    page.get_by_label(named("Username")).fill("admin")
    page.get_by_label(named("Password")).fill(PASSWORD)
    press(page, "Continue")
    fill_in(page, "Folder")
    expect(page.get_by_label(named("Confine agents in a sandbox"))).to_be_checked()
    take_picture(page.locator("form.card"), "folder")
    press(page, "Continue")
    page.get_by_label("OpenCode").check()
    variables = OPENCODE.environment(model.url, tmp_path / "unused")
    lines = [f"{name}={value}" for name, value in variables.items() if name != "PATH"]
    page.get_by_label(named("Environment variables")).fill("\n".join(lines))
    press(page, "Open the first task")
    page.wait_for_url("**/tasks/*")

    press(page, "Board", "link")
    press(page, "Edit steps", "link")
    fill_in(page, "Test command")
    take_picture(page.locator("form.card", has_text="Use this template"), "template")
    press(page, "Use this template")
    expect(page.get_by_text("On failure: Implement")).to_be_visible()

    press(page, "Board", "link")
    press(page, "New task")
    dialog = page.get_by_role("dialog")
    fill_in(dialog, "First prompt")
    press(dialog, "Start")
    page.wait_for_url("**/tasks/*")
    expect(page.locator("#talk")).to_contain_text(named("Sandboxed"))
    expect(page.get_by_role("button", name="Allow once")).to_be_visible(timeout=180_000)
    take_picture(page.locator("#messages"), "permission")
    press(page, "Allow once")

    expect(page.locator("#step-picker")).to_contain_text("Review", timeout=120_000)
    expect(page.locator("#review")).to_contain_text(named("Tests passed"))
    expect(page.locator("#review .line.added")).to_contain_text("Hello")
    take_picture(page, "review")
    press(page, "Approve")
    press(dialog, "Approve")
    expect(page.locator("#step-picker")).to_contain_text("Done")
    assert run(CHECK, machine) == OUTPUT
