import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.client import Socket
from tests.support.machine import is_alive
from tests.support.waiting import wait_for


@pytest.fixture
def server(install):
    install.cold = True
    return install.start()


@pytest.fixture(autouse=True)
def heeding_hangups():
    """Under nohup the server would inherit an ignored SIGHUP. A handler is not inherited."""
    before = signal.signal(signal.SIGHUP, lambda *details: None)
    yield
    signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_everything_and_keeps_the_queue(project, number):
    server, session = project.server, project.session(project.add_agent("Pauses", on_limit="pause"))
    project.add(session, "[spawn][hold gate]", "next")
    wait_for(lambda: project.log("child"), "the agent's tool")
    client, family = Socket(server), server.family()
    server.seen += family

    with socket.create_connection(("127.0.0.1", server.port)) as half_sent:
        half_sent.sendall(b"POST /api/tasks HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n{")
        assert server.answers()
        server.process.send_signal(number)
        assert server.process.wait(60) == 0

    with pytest.raises(ConnectionClosed) as closed:
        client.connection.recv(10)
    assert closed.value.rcvd.code == 1001
    assert [process for process in family if is_alive(process.pid)] == []
    assert "Traceback" not in server.log.read_text()

    server.cold = False
    server.start()
    assert project.until(session)["paused_reason"] == "interrupted"
    assert project.waiting(session) == ["next"]


def test_a_request_that_is_being_answered_is_finished_first(project):
    server = project.server
    project.touch("hold-start")
    with ThreadPoolExecutor() as pool:
        testing = pool.submit(server.http, "POST", f"/api/agents/{project.agent}/test")
        wait_for(lambda: project.log("session/new"), "the agent's test to begin")
        server.process.terminate()
        wait_for(lambda: not server.answers(), "the port to close")
        project.untouch("hold-start")
        assert testing.result().status_code == 200
    assert server.process.wait(60) == 0


def test_an_agents_test_that_hangs_does_not_hold_up_the_end(project):
    project.touch("hold-start")
    with ThreadPoolExecutor() as pool:
        pool.submit(project.server.http, "POST", f"/api/agents/{project.agent}/test")
        wait_for(lambda: project.log("session/new"), "the agent's test to begin")
        project.server.seen += project.server.family()
        project.server.process.terminate()
        assert project.server.process.wait(60) == 0
    assert project.processes() == []
