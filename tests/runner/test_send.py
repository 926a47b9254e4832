import subprocess

import pytest

from tests.support.client import Socket
from tests.support.waiting import wait_for


@pytest.fixture
def server(server):
    server.env |= {"KANDEV_URL": server.url, "KANDEV_TOKEN": server.tokens["member"]}
    return server


def send_and_wait(server, session, prompt):
    command = [server.program, "send", session["task_id"], prompt, "--wait"]
    process = subprocess.Popen(command, env=server.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    server.cleanup.callback(process.kill)
    return process


def test_it_queues_standard_input_and_prints_the_entrys_id(project, server):
    session = project.busy_session()
    entry_id = server.command("send", session["task_id"], "-", input="\ufeffé\n")
    [entry] = project.status(session)["entries"]
    assert (entry["id"], entry["content"], entry["queued_by"]) == (entry_id, "é\n", "member")


def test_wait_streams_its_own_turn_and_fails_with_it(project, server):
    session = project.busy_session("theirs")
    process = send_and_wait(server, session, "[hold mine] [say !]")
    wait_for(lambda: len(project.waiting(session)) == 2, "the prompt")
    project.touch()
    assert process.stdout.read(10) == "Echo: [hol"
    project.touch("mine")
    assert (process.stdout.read(), process.wait(60)) == ("d mine] [say !]!", 0)

    failed = server.run("send", session["task_id"], "[fail]", "--wait")
    assert (failed.returncode, "the model refused" in failed.stderr) == (1, True)


def test_wait_fails_when_the_entry_is_removed(project, server):
    session = project.busy_session()
    process = send_and_wait(server, session, "A")
    wait_for(lambda: project.waiting(session), "the prompt")
    Socket(server).queue("cancel", session)
    assert (process.wait(60), "removed" in process.stderr.read()) == (1, True)


def test_words_wait_for_the_agent_while_shell_is_current(project, server):
    agent = project.session()
    project.session(task=agent["task_id"])
    server.ok("POST", f"/api/sessions/{agent['session_id']}/make-current", **agent)
    shell = project.session("shell", agent["task_id"])
    process = send_and_wait(server, agent, "touch ran")
    assert "another session" in process.stderr.readline()
    assert "current one" in process.stderr.readline()
    assert server.command("send", agent["task_id"], "ls; echo listed", "--shell", "--wait") == "listed"
    assert (project.waiting(agent), len(project.said(shell))) == (["touch ran"], 1)


def test_each_mistake_names_its_fix(project, server):
    task = project.task()
    for words, env, advice in [
        ([task, "A"], {"KANDEV_TOKEN": ""}, "kandev token NAME"),
        ([task, "A"], {"KANDEV_TOKEN": "wrong"}, "valid token"),
        ([task, "A"], {}, "choose an agent"),
        (["unknown", "A"], {}, "Not found"),
    ]:
        done = server.run("send", *words, **env)
        assert (done.returncode, advice in done.stderr) == (1, True), done.stderr
    server.stop()
    assert "set KANDEV_URL" in server.run("send", task, "A").stderr


def test_shell_runs_beside_an_idle_agent_which_stays_current(project, server):
    agent = project.session()
    for _ in range(2):
        assert server.command("send", agent["task_id"], "echo ran", "--shell", "--wait") == "ran"
    assert project.status(agent)["is_current"]
    assert len(server.ok("GET", f"/api/tasks/{agent['task_id']}/sessions")["sessions"]) == 2
