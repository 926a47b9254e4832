"""A real server on a small file system that fills up, and with a database that another program has locked."""

import contextlib
import json
import os
import resource
import shutil
import sqlite3

import psutil
import pytest

from tests.support.client import Refused, Socket
from tests.support.disks import small_disk
from tests.support.memory import MIB
from tests.support.project import Project
from tests.support.waiting import wait_for


@pytest.fixture
def disk(install):
    """The data folder's, of 20 MiB."""
    aside = install.home.rename(install.folder / "aside")
    with small_disk(install.home, 20) as disk:
        shutil.copytree(aside, install.home, dirs_exist_ok=True)
        yield disk
        install.stop()


@contextlib.contextmanager
def write_locked(server):
    with contextlib.closing(sqlite3.connect(server.home / "kandev.sqlite3", timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def upload(project, size):
    form = {"files": {"file": ("big.bin", os.urandom(size))}, "data": {"workspace_id": project.workspace["id"]}}
    return project.server.http("POST", "/api/attachments", **form)


def named(response):
    return response.status_code, response.json()["code"]


def test_a_full_disk_is_named_loses_nothing_accepted_and_passes(install, disk):
    project = Project(server := install.start())
    session, first, browser = project.session(), "[hold gate][say  and more]", server.sign_in("admin")
    project.add(session, first, "two")
    wait_for(project.prompts, "the first prompt")
    board = f"{server.url}/workspaces/{project.workspace['id']}"

    before = disk.free
    assert named(upload(project, before + MIB)) == named(upload(project, before - MIB // 2)) == (507, "NO_SPACE")
    assert before - disk.free < MIB // 2
    assert server.ok("GET", "/healthz") == {"status": "ok"}

    with disk.full():
        route = f"/api/sessions/{session['session_id']}/queue"
        assert named(server.http("POST", route, json=session | {"content": "no"})) == (507, "NO_SPACE")
        assert named(upload(project, 10)) == (507, "NO_SPACE")
        with pytest.raises(Refused, match="NO_SPACE"):
            Socket(server).add(session, "no")
        sending = server.run(
            "send", session["task_id"], "no", KANDEV_URL=server.url, KANDEV_TOKEN=server.tokens["admin"]
        )
        assert "disk is full" in sending.stderr
        assert server.ok("GET", "/healthz") == {"status": "disk_full"}
        for url in (board, server.url, f"{server.url}/tasks/{session['task_id']}"):
            page = browser.get(url)
            assert (page.status_code, "disk is full" in page.text) == (200, True)
        signing_out = browser.post(f"{server.url}/sign-out", {"csrfmiddlewaretoken": browser.cookies["kandev_csrf"]})
        assert (signing_out.status_code, "could not be saved" in signing_out.text) == (507, True)
        project.touch()
        wait_for(lambda: project.log("end_turn") and "Will retry" in server.log.read_text(), "a failed write")

    project.add(session, "three")
    assert project.until(session)["paused_reason"] is None
    assert project.prompts() == [first, "two", "three"]
    assert project.said(session)[0] == f"Echo: {first} and more"
    assert upload(project, 5 * MIB).status_code == 201
    assert "Traceback" not in server.log.read_text()

    server.stop()
    # The last connection to close deletes the log and its index, and opening needs room for them again.
    with contextlib.closing(sqlite3.connect(server.home / "kandev.sqlite3")) as last:
        last.execute("PRAGMA wal_checkpoint")
    with disk.full():
        server.spawn("serve", "--port", str(server.port))
        assert server.process.wait(60) == 1
    assert server.log.read_text().endswith(f"the disk of {server.home} is full.\n")


@pytest.mark.parametrize("outage", ["full", "locked"])
def test_reading_and_stop_work_while_no_write_does(install, disk, outage):
    project = Project(server := install.start())
    session, first = project.session(), "[spawn][stream gate]"
    project.add(session, first, "two")
    wait_for(lambda: project.log("child"), "the agent's tool")

    with disk.full() if outage == "full" else write_locked(server):
        # Now the one thread that writes is held up too.
        Socket(server).connection.send(json.dumps({"action": "message.queue.drain", "payload": session}))
        client = Socket(server)
        client.ask("session.subscribe", session_id=session["session_id"])
        assert client.queue("get", session)["count"] == project.status(session)["count"] == 1
        assert client.ask("agent.cancel", **session) == {"stopped": True, "recorded": False}
        wait_for(lambda: not project.processes(), "the agent and its tool to end")

    assert project.until(session)["paused_reason"] == "stopped"
    assert [prompt["status"] for prompt in project.messages(session, "prompt")] == ["stopped"]
    assert (project.prompts(), project.waiting(session)) == ([first], ["two"])


def test_a_prompt_that_is_stopped_unrecorded_before_it_is_sent_stays_unsent(install, disk):
    project = Project(server := install.start())
    session = project.session()
    project.touch("hold-start")
    project.add(session, "one")
    wait_for(lambda: project.log("session/new"), "the agent to start")
    with disk.full():
        project.untouch("hold-start")
        wait_for(lambda: "Will retry" in server.log.read_text(), "the write that marks it sent")
        with pytest.raises(Refused, match="NO_SPACE"):
            Socket(server).ask("agent.cancel", **session)
        wait_for(lambda: not project.processes(), "the agent to end")
    assert project.until(session)["paused_reason"] == "stopped"
    assert (project.prompts(), project.waiting(session)) == ([], ["one"])


def test_a_small_temporary_folder_is_named_and_left_empty(install):
    with small_disk(install.folder / "tmp", 10) as disk:
        install.env["TMPDIR"] = str(disk.folder)
        project = Project(install.start())
        # Too large to arrive, and too large for Django's copy.
        for size in (11, 7):
            assert named(upload(project, size * MIB)) == (507, "NO_SPACE")
            wait_for(lambda: disk.free == 10 * MIB, "the space to come back", 20)
        assert upload(project, 4 * MIB).status_code == 201


def test_requests_leave_no_connection_open(server):
    server.process.rlimit(
        psutil.RLIMIT_NOFILE, (server.process.num_fds() + 30, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    assert {server.http("GET", "/api/workspaces").status_code for _ in range(60)} == {200}
