"""A real agent in the sandbox changes two repositories, seen from a desk and from a phone."""

import json
import os
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import assert_sound
from tests.support.machine import program
from tests.support.presets import add_real_agent
from tests.support.project import Project
from tests.support.real_agents import AGENTS
from tests.support.repositories import Checkout
from tests.support.shop import RENAME, Shop
from tests.support.task_page import TaskPage
from tests.support.waiting import wait_for


def stall_second_merge(install):
    """Give the server a git that waits, while the returned file exists, before it moves the base of `web`."""
    gate, real = install.folder / "gate", program("git", "git")
    wait = f"if [ -e {gate} ]; then echo here > {gate}; while [ -e {gate} ]; do sleep 0.1; done; exit 1; fi"
    Checkout(install.folder).write(
        {"bin/git": f'#!/bin/sh\ncase "$*" in */web\\ *--ff-only*) {wait};; esac\nexec {real} "$@"\n'}
    )
    (install.folder / "bin/git").chmod(0o755)
    install.env["PATH"] = f"{install.folder / 'bin'}{os.pathsep}{install.env['PATH']}"
    return gate


@pytest.mark.slow
@pytest.mark.parametrize("name", ["opencode", *["codex"] * ("TEST_AGENTS" in os.environ)])
def test_one_prompt_one_undo_and_a_merge_that_is_killed_halfway(install, tabs, name):
    gate, shop = stall_second_merge(install), Shop(install.folder / "work")
    project = Project(server := install.start())
    assert project.workspace["sandbox"]
    agent, _model = add_real_agent(project, name)
    server.ok("PATCH", f"/api/agents/{agent}", approve_all=True)
    session, before = project.session(agent), shop.everything()
    route = f"/tasks/{session['task_id']}"
    desktop, phone = (tabs.open(server, device=device) for device in ("desktop", "phone"))

    commands = (RENAME, "rm api/app.py; echo junk > web/junk.js; echo junk > web/more.js")
    TaskPage(desktop, session).send(*(AGENTS[name].run.replace('"COMMAND"', json.dumps(each)) for each in commands))
    phone.goto(route)
    (checkpoint := phone.locator(".checkpoint", has_text="3 files")).wait_for(timeout=180_000)
    # A checkpoint is recorded before its turn ends.
    project.until(session)
    checkpoint.get_by_role("button", name="Undo from here").click()
    expect(desktop.locator("#messages")).to_contain_text("were put back")
    for page in (desktop, phone):
        page.goto(f"{route}/changes")
        expect(page.locator("h2.repository > bdi")).to_have_text(["api", "web"])
        expect(page.locator(".changed-file summary .mono")).to_have_text(["api/app.py", "web/client.js"])
        assert_sound(page)
    assert shop.everything() == before

    def merge(page):
        page.goto(f"{route}/changes")
        page.get_by_role("button", name="Merge into main now").click()
        page.get_by_label("Merge although").check()
        page.get_by_role("dialog").get_by_role("button", name="Merge", exact=True).click()

    tabs.expect_error("ERR_|WebSocket")
    gate.touch()
    merge(desktop)
    wait_for(gate.read_text, "the first base to move")
    assert shop.renamed() == [True, False]
    server.crash()
    gate.unlink()
    server.start()
    wait_for(lambda: any("Nothing was merged" in text for text in project.said(session, "notice")), "the recovery")
    assert shop.everything() == before

    merge(phone)
    expect(phone.locator("#review .notice.ok")).to_have_text(
        re.compile(r"api/ Merged into main.*web/ Merged into main")
    )
    assert shop.renamed() == [True, True]
    assert_sound(phone)
