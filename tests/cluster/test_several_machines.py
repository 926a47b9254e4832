import contextlib
import os
import socket
import time
import uuid

import psutil
import psycopg
import pytest

from tests.support import audio
from tests.support.client import Refused, Socket
from tests.support.machine import living_processes
from tests.support.tools import call_tool
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.postgresql, pytest.mark.xdist_group("site")]

STATUS = "message.queue.status_changed"
# A subscription polls every 20 s, so whatever comes sooner came through Redis.
SOONER_THAN_A_POLL = 15


@pytest.fixture
def project(site):
    return site.project


@pytest.fixture
def name():
    """Keeps this test's prompts and gates apart from the others' on the shared site."""
    return uuid.uuid4().hex[:8]


def watch(web, session):
    client = Socket(web)
    client.ask("session.subscribe", session_id=session["session_id"])
    return client


def paused_session(project):
    session = project.session()
    Socket(project.server).queue("auto_run.set", session, enabled=False)
    return session


def pushed(client, count):
    began = time.monotonic()
    status = client.notified(STATUS, lambda status: status["count"] == count)
    assert time.monotonic() - began < SOONER_THAN_A_POLL
    return status


def ran(project, name):
    return [prompt for prompt in project.prompts() if name in prompt]


def resume(project, session):
    Socket(project.server).queue("auto_run.set", session, enabled=True)
    project.until(session)


def is_alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def test_an_agents_tools_work_through_its_own_runner(project, name):
    session = project.busy_session(gate=name)
    assert call_tool(project, f"[hold {name}]", "move_task", step="Review") == {"step": "Review", "deferred": True}
    project.touch(name)
    project.until(session)
    assert project.server.ok("GET", f"/api/tasks/{session['task_id']}/history")["history"][0]["to_step"] == "Review"


def test_a_host_that_is_allowed_on_a_web_process_opens_in_a_runners_sandbox(site, project):
    session = project.session("shell")
    route = f"/api/tasks/{session['task_id']}/network"
    with socket.create_server(("127.0.0.1", 0)) as database:
        port = database.getsockname()[1]
        wait = f"until (exec 3<>/dev/tcp/localhost/{port}) 2>/dev/null; do sleep 0.05; done"
        project.add(session, f"curl -s --noproxy '' localhost:{port}; {wait}")
        [refused] = wait_for(lambda: site.webs[1].ok("GET", route)["hosts"], "the refusal")
        site.webs[1].ok("POST", route, host=refused["host"])
        database.settimeout(SOONER_THAN_A_POLL)
        database.accept()[0].close()
    assert not project.until(session)["paused_reason"]


def test_prompts_added_through_either_web_process_run_once_and_in_order(site, project, name):
    clients, sessions = [Socket(web) for web in site.webs], [project.session() for _ in range(3)]
    for number in range(6):
        for index, session in enumerate(sessions):
            clients[number % 2].add(session, f"{name}-{index} {number}")
    for index, session in enumerate(sessions):
        project.until(session)
        assert ran(project, f"{name}-{index}") == [f"{name}-{index} {number}" for number in range(6)]
    assert [web.process.children() for web in site.webs] == [[], []]


def test_a_file_goes_from_one_web_process_through_s3_to_the_other_and_to_the_agent(site, project, name):
    content, session = os.urandom(9 * 2**20), project.session()
    form = {"files": {"file": ("data.bin", content)}, "data": {"workspace_id": project.workspace["id"]}}
    key = site.webs[0].http("POST", "/api/attachments", **form).json()["attachment_id"]
    assert f"attachments/{key}" in site.s3.keys(site.webs[0].env["KANDEV_S3_BUCKET"])
    assert site.webs[1].http("GET", f"/api/attachments/{key}").content == content

    project.add(session, f"[hold {name}]", attachments=[{"attachment_id": key}])
    runner = site.runner_of(f"[hold {name}]")
    assert [file.read_bytes() for file in runner.home.rglob("*data.bin")] == [content]
    project.touch(name)


def test_a_transcriber_of_its_own_reads_audio_from_s3(site):
    transcriber, web = site.webs[0].sibling("transcriber"), site.webs[1]
    transcriber.env["KANDEV_WHISPER_MODEL"] = audio.whisper_folder()
    clip = audio.flac(audio.clips()[1][0])
    route = f"/api/sessions/{web.http('POST', '/api/sessions/import', files={'file': ('a.flac', clip)}).json()['id']}"

    transcriber.work("transcriber")
    [block] = wait_for(lambda: web.ok("GET", f"{route}/transcript")["blocks"], "the words", 300)
    assert "young man" in block["text"]
    transcriber.stop()
    assert transcriber.process.returncode == 0

    def stored_audio():
        return [key for key in site.s3.keys(web.env["KANDEV_S3_BUCKET"]) if key.startswith("audio/")]

    assert stored_audio()
    web.ok("DELETE", route)
    assert not stored_audio()


def test_a_client_that_moves_between_web_processes_and_back_stays_current(site, project):
    session, seen = paused_session(project), []
    for count, index in enumerate([0, 1, 0], 1):
        client = watch(site.webs[index], session)
        Socket(site.webs[1 - index]).add(session, f"prompt {count}")
        seen.append(pushed(client, count))
        client.connection.close()

    generations = [status["queue_status_generation"] for status in seen]
    assert generations == sorted(set(generations))
    assert seen[0]["queue_status_epoch"] == seen[2]["queue_status_epoch"] != seen[1]["queue_status_epoch"]


def test_a_killed_runners_sessions_are_taken_over_and_a_frozen_one_writes_nothing_on_waking(site, project, name):
    """One test, because each half waits out a whole lease. A third runner is there to take over from both."""
    killed, frozen = site.runners
    pauses = project.add_agent("Pauses", on_limit="pause")
    doomed, thawed = project.session(pauses), project.session(pauses)
    prompts = {killed: f"[hold {name}]", frozen: f"[stream {name}]"}
    for runner, other, session in ((killed, frozen, doomed), (frozen, killed, thawed)):
        with suspended(other):
            project.add(session, prompts[runner], f"{name} after {prompts[runner][1:5]}")
            assert site.runner_of(prompts[runner]) is runner
    agents = [living_processes()[site.agent_log(prompt)[0]["pid"]] for prompt in prompts.values()]

    with suspended(frozen):
        killed.crash()
        freeze_holding_the_lock(project.server.sibling("stuck"), thawed)
        # With a data folder of its own, it knows nothing of the others' agents until it takes their sessions.
        heir = project.server.sibling("third-runner").work("runner")
        for session in (doomed, thawed):
            assert project.until(session)["paused_reason"] == "interrupted"
            assert [message["status"] for message in project.messages(session, "prompt")] == ["interrupted"]
            resume(project, session)
        assert ran(project, f"{name} after") == [f"{name} after hold", f"{name} after stre"]
        assert not any(map(is_alive, agents))
        before = project.messages(thawed), project.status(thawed)
    # Its agent's last words are still in the pipe. Shutting down makes it finish whatever it wants to write.
    wait_for(lambda: not psutil.pid_exists(agents[1]), "it to notice that its agent has ended")
    frozen.stop()
    assert (project.messages(thawed), project.status(thawed)) == before

    heir.stop()
    for runner in site.runners:
        runner.work("runner")


def freeze_holding_the_lock(server, session):
    """As a runner does that freezes in the middle of a write."""
    script = f"""
import os, signal
from kandev_queue.queues import SessionIdentity, locked_queue
with locked_queue(SessionIdentity(**{session})):
    os.kill(os.getpid(), signal.SIGSTOP)
"""
    server.spawn("shell", "-c", script)
    server.cleanup.callback(server.crash)
    wait_for(lambda: server.process.status() == psutil.STATUS_STOPPED, "it to take the lock")


@contextlib.contextmanager
def suspended(server):
    server.process.suspend()
    try:
        yield
    finally:
        server.process.resume()


def test_work_goes_on_without_redis_and_pushes_resume_when_it_returns(site, project, name):
    watched, running = paused_session(project), project.session()
    site.redis.stop()
    try:
        project.add(running, f"{name} 1", f"{name} 2")
        project.until(running)
        assert ran(project, name) == [f"{name} 1", f"{name} 2"]
        client = watch(site.webs[1], watched)
        project.add(watched, "while Redis is away")
    finally:
        site.redis.start()
    pushed(client, 1)
    project.add(watched, "once it is back")
    pushed(client, 2)


def test_a_redis_that_hangs_holds_up_no_write(site, project):
    session, redis = paused_session(project), psutil.Process(site.redis.process.pid)
    client = watch(site.webs[1], session)
    redis.suspend()
    try:
        project.add(session, "one", "two")
    finally:
        redis.resume()
    pushed(client, 2)


def test_a_restart_of_postgresql_loses_nothing_and_interrupts_no_turn(site, project, name):
    session, first = project.session(), f"[hold {name}][say  and more]"
    client = watch(site.webs[1], session)
    project.add(session, first, f"{name} 2")
    site.runner_of(first)

    site.postgresql.stop()
    try:
        project.touch(name)
        assert site.webs[0].http("GET", "/healthz").status_code == 503
    finally:
        site.postgresql.start()

    for web in site.webs:
        wait_for(web.answers, "the web process to recover")
    client.add(session, f"{name} 3")
    assert project.until(session)["paused_reason"] is None
    assert ran(project, name) == [first, f"{name} 2", f"{name} 3"]
    assert project.said(session)[0] == f"Echo: {first} and more"


def test_a_database_that_is_out_of_space_loses_nothing_accepted(site, project, name):
    """A trigger raises PostgreSQL's own error for a full disk."""
    session, first = project.session(), f"[hold {name}][say  and more]"
    project.add(session, first, f"{name} 2")
    runner = site.runner_of(first)

    with psycopg.connect(site.database, autocommit=True) as database:
        database.execute("CREATE FUNCTION no_space() RETURNS trigger AS 'BEGIN RAISE disk_full; END' LANGUAGE plpgsql")
        for table in ("kandev_queue_entry", "kandev_sessions_message"):
            database.execute(f"CREATE TRIGGER no_space BEFORE INSERT OR UPDATE ON {table} EXECUTE FUNCTION no_space()")
        try:
            project.touch(name)
            wait_for(lambda: "DiskFull" in runner.log.read_text(), "the runner's write to fail")
            with pytest.raises(Refused, match="NO_SPACE"):
                Socket(site.webs[1]).add(session, f"{name} refused")
        finally:
            database.execute("DROP FUNCTION no_space CASCADE")

    project.add(session, f"{name} 3")
    assert project.until(session)["paused_reason"] is None
    assert ran(project, name) == [first, f"{name} 2", f"{name} 3"]
    assert project.said(session)[0] == f"Echo: {first} and more"


class TestASplitProcessRefusesToStart:
    @pytest.mark.parametrize(
        ("command", "unset"),
        [
            ("serve --web-only", "KANDEV_DATABASE_URL"),
            ("runner", "KANDEV_REDIS_URL"),
            ("runner", "KANDEV_SECRET_KEY"),
            ("transcriber", "KANDEV_AUDIO_KEY"),
        ],
    )
    def test_without_what_the_machines_share(self, site, command, unset):
        done = site.runners[0].run(*command.split(), **{unset: ""})
        assert done.returncode == 1
        assert f"Set {unset}." in done.stderr

    @pytest.mark.parametrize(
        ("setting", "value", "advice"),
        [
            ("KANDEV_REDIS_URL", "redis://:hunter2@127.0.0.1:{port}", "Check KANDEV_REDIS_URL"),
            ("KANDEV_DATABASE_URL", "postgresql://kandev:hunter2@127.0.0.1:{port}/x", "Check KANDEV_DATABASE_URL"),
            ("KANDEV_S3_SECRET_ACCESS_KEY", "hunter2", "Check the KANDEV_S3_* settings"),
        ],
    )
    def test_if_it_cannot_reach_them(self, site, setting, value, advice):
        with closed_port() as port:
            done = site.runners[0].run("runner", **{setting: value.format(port=port)})
        [line] = done.stderr.splitlines()
        assert advice in line
        assert "hunter2" not in line


@contextlib.contextmanager
def closed_port():
    """Bound, so that it is nobody else's, but not listening."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
