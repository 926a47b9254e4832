"""Clients that send too much, or take too little."""

import contextlib
import http.client
import json
import os
import select
import socket
import sqlite3
import time
from pathlib import Path

import psycopg
import pytest
from websockets.frames import Frame, Opcode

from tests.support.client import Socket
from tests.support.memory import MIB, Growth
from tests.support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("guards")

KEY = "AAAAAAAAAAAAAAAAAAAAAA=="
UPGRADE = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec_WebSocket_Version": 13, "Sec_WebSocket_Key": KEY}


@pytest.fixture
def project(shared_project):
    return shared_project


@pytest.fixture
def server(project):
    return project.server


@pytest.fixture
def begin(server):
    """Opens a connection and sends a request's head."""
    with contextlib.ExitStack() as connections:

        def begin(line, user=None, **headers):
            headers |= {"Host": "localhost"} | ({"Authorization": f"Bearer {server.tokens[user]}"} if user else {})
            head = [f"{line} HTTP/1.1", *(f"{name.replace('_', '-')}: {value}" for name, value in headers.items())]
            connection = connections.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))
            connection.sendall("\r\n".join([*head, "", ""]).encode())
            return connection

        yield begin


@pytest.fixture
def raw_socket(begin):
    connection = begin("GET /ws", "admin", **UPGRADE)
    assert connection.recv(4096).startswith(b"HTTP/1.1 101")
    return connection


def answer(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.load(response)["code"]


def frame(data, opcode=Opcode.TEXT, fin=True):
    return Frame(opcode, data, fin).serialize(mask=True)


def request_frame(action, **payload):
    return frame(json.dumps({"id": 1, "type": "request", "action": action, "payload": payload}).encode())


def flood(connection, data, megabytes, seconds=3):
    """Send this over and over, for as long as the server takes it promptly. Returns how many MiB it took."""
    data, sent = data * (2**16 // len(data) + 1), 0
    connection.settimeout(1)
    deadline = time.monotonic() + seconds
    with contextlib.suppress(TimeoutError, ConnectionError):
        while sent < megabytes * MIB and time.monotonic() < deadline:
            connection.sendall(data)
            sent += len(data)
    return sent / MIB


def until_it_stops_reading(connection):
    """A ping is then left in the server's end of the connection, which Linux lists with its unread bytes."""
    ports = [f"{address[1]:04X}" for address in (connection.getpeername(), connection.getsockname())]

    def leaves_a_ping():
        connection.sendall(frame(b"", Opcode.PING))
        time.sleep(0.5)
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
        return any([row[1][-4:], row[2][-4:]] == ports and int(row[4][-8:], 16) for row in rows)

    wait_for(leaves_a_ping, "the server to stop reading", 10)


def upload(project, size):
    form = {"files": {"file": ("big.bin", os.urandom(MIB) * size)}, "data": {"workspace_id": project.workspace["id"]}}
    return project.server.http("POST", "/api/attachments", **form)


class TestBodies:
    @pytest.mark.parametrize("user", [None, "admin"])
    @pytest.mark.parametrize(
        ("line", "size"), [("POST /api/tasks", 4), ("POST /sign-in", 4), ("GET /ws", 4), ("POST /api/attachments", 101)]
    )
    def test_an_oversized_one_is_refused_before_a_byte_of_it_is_sent(self, begin, line, size, user):
        assert answer(begin(line, user, Content_Length=size * MIB + 1)) == (413, "TOO_LARGE")

    @pytest.mark.parametrize(
        ("route", "size"), [("tasks", 4), ("attachments", 100), ("sessions/import", 110), ("dictation", 16)]
    )
    def test_the_refusal_names_the_manuals_limit(self, begin, route, size):
        response = http.client.HTTPResponse(begin(f"POST /api/{route}", "admin", Content_Length=200 * MIB))
        response.begin()
        assert f"at most {size} MiB" in json.load(response)["error"]

    def test_an_oversized_one_is_not_invited(self, begin):
        connection = begin("POST /api/tasks", Content_Length=5 * MIB, Expect="100-continue")
        # The server hangs up by itself.
        received = b""
        with contextlib.suppress(ConnectionResetError):
            while piece := connection.recv(4096):
                received += piece
        assert received.startswith(b"HTTP/1.1 413")
        assert b"100 Continue" not in received

    def test_a_chunked_one_is_refused_as_it_passes_the_limit(self, begin):
        connection = begin("POST /api/tasks", Transfer_Encoding="chunked")
        connection.sendall((b"100000\r\n" + bytes(MIB) + b"\r\n") * 4)
        assert select.select([connection], [], [], 0.3)[0] == []
        connection.sendall(b"1\r\nx\r\n")
        assert answer(connection) == (413, "TOO_LARGE")

    def test_a_chunked_one_within_the_limit_is_taken(self, project, server):
        pieces = [b'{"title": "In pieces", ', f'"workspace_id": "{project.workspace["id"]}"}}'.encode()]
        response = server.http("POST", "/api/tasks", data=iter(pieces), headers={"Content-Type": "application/json"})
        assert response.json()["title"] == "In pieces"

    def test_a_client_that_sends_it_all_anyway_is_told_why(self, begin):
        connection = begin("POST /api/tasks", "admin", Content_Length=30 * MIB)
        connection.sendall(bytes(30 * MIB))
        assert answer(connection) == (413, "TOO_LARGE")

    @pytest.mark.parametrize("framing", [{"Content_Length": 50 * MIB}, {"Transfer_Encoding": "chunked"}])
    def test_a_stranger_cannot_start_an_upload(self, begin, framing):
        assert answer(begin("POST /api/attachments", Cookie="kandev_session=made-up", **framing)) == (
            401,
            "UNAUTHORIZED",
        )

    def test_the_largest_attachment_is_never_held_in_memory(self, project, server):
        assert upload(project, 1).status_code == 201
        growth = Growth(server.process)
        assert upload(project, 100).json()["size"] == 100 * MIB
        assert growth.peak < 30


def test_a_download_goes_at_its_readers_pace(project, server, begin):
    route = f"/api/attachments/{upload(project, 60).json()['attachment_id']}"
    growth = Growth(server.process)
    stalled = begin(f"GET {route}", "admin")
    assert len(server.http("GET", route).content) == 60 * MIB
    assert growth.peak < 30

    response = http.client.HTTPResponse(stalled)
    response.begin()
    assert len(response.read()) == 60 * MIB


def test_a_crowd_of_requests_does_not_get_a_thread_each(server, begin):
    threads = [server.process.num_threads()]
    crowd = [begin("GET /api/workspaces/none", "admin") for _ in range(300)]
    for connection in crowd:
        assert answer(connection) == (404, "NOT_FOUND")
        threads.append(server.process.num_threads())
    assert max(threads) - threads[0] < 150


class TestSockets:
    def test_one_that_never_reads_is_held_back(self, project, server, raw_socket):
        session, other = project.session(), Socket(server)
        other.queue("auto_run.set", session, enabled=False)
        for _ in range(4):
            other.add(session, "x" * 200_000)
        growth = Growth(server.process)

        assert flood(raw_socket, request_frame("message.queue.get", **session), 100) < 30
        assert other.queue("get", session)["count"] == 4
        assert growth.peak < 30

    def test_requests_are_taken_no_faster_than_they_are_answered(self, project, server, raw_socket):
        request = request_frame("message.queue.add", **project.session(), content="x" * 200_000)
        with contextlib.closing(sqlite3.connect(server.home / "kandev.sqlite3", timeout=60)) as slow_writer:
            slow_writer.execute("BEGIN IMMEDIATE")
            assert flood(raw_socket, request, 60, seconds=20) < 30

    @pytest.mark.parametrize("ahead", [frame(b"") * 65, frame(b" " * (MIB + 1))], ids=["many", "large"])
    def test_reading_stops_at_the_stated_backlog(self, project, server, raw_socket, ahead):
        request = request_frame("message.queue.add", **project.session(), content="x")
        with contextlib.closing(sqlite3.connect(server.home / "kandev.sqlite3", timeout=60)) as slow_writer:
            slow_writer.execute("BEGIN IMMEDIATE")
            raw_socket.sendall(request + ahead)
            until_it_stops_reading(raw_socket)

    def test_pings_are_not_read_while_answers_wait(self, project, server, raw_socket):
        session, other = project.session(), Socket(server)
        other.queue("auto_run.set", session, enabled=False)
        for _ in range(4):
            other.add(session, "x" * 200_000)
        raw_socket.sendall(request_frame("message.queue.get", **session) * 40)
        until_it_stops_reading(raw_socket)

    def test_tiny_frames_do_not_pile_up(self, server, raw_socket):
        growth = Growth(server.process)
        flood(raw_socket, frame(b"x"), 100)
        assert server.answers()
        assert growth.peak < 30

    def test_a_client_that_sends_ahead_gets_every_answer_in_order(self, project, server):
        session, client = project.session(), Socket(server)
        for number in range(500):
            client.connection.send(json.dumps({"id": number, "action": "message.queue.get", "payload": session}))
        assert [json.loads(client.connection.recv(60))["id"] for _ in range(500)] == list(range(500))


class TestFramesThatNeverMakeAMessage:
    @pytest.fixture
    def server(self, install):
        """One of its own, since work left over from another test would count as the flood's."""
        return install.start()

    @pytest.mark.parametrize(
        ("opening", "endless"),
        [
            pytest.param(b"", frame(b"x" * 125, Opcode.PING), id="pings"),
            pytest.param(frame(b"", fin=False), frame(b"", Opcode.CONT, fin=False), id="empty fragments"),
        ],
    )
    def test_a_flood_leaves_the_processor_to_others(self, server, raw_socket, opening, endless):
        def cpu_seconds():
            """The event loop's alone. Other threads may still be at the loops' first rounds."""
            [main] = [thread for thread in server.process.threads() if thread.id == server.process.pid]
            return main.user_time + main.system_time

        growth, cpu_before, began = Growth(server.process), cpu_seconds(), time.monotonic()
        raw_socket.sendall(opening)
        assert flood(raw_socket, endless, 100) < 30
        assert cpu_seconds() - cpu_before < (time.monotonic() - began) / 2
        assert server.answers()
        assert growth.peak < 30
        assert "Traceback" not in server.log.read_text()

    @pytest.mark.postgresql
    def test_a_client_that_sends_ahead_of_the_handshake_is_dropped(self, server, begin):
        # Only PostgreSQL can hold a read up, and so the handshake's answer.
        with psycopg.connect(server.env["KANDEV_DATABASE_URL"]) as slow_database:
            slow_database.execute("LOCK TABLE accounts_token")
            connection = begin("GET /ws", "admin", **UPGRADE)
            waiting = "SELECT 1 FROM pg_locks WHERE relation = 'accounts_token'::regclass AND NOT granted"
            waiting += " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
            wait_for(lambda: slow_database.execute(waiting).fetchone(), "the token to be looked up")
            connection.sendall(frame(b"early"))
            # Before the handshake's own five seconds are up.
            assert select.select([connection], [], [], 4)[0]
            with contextlib.suppress(ConnectionResetError):
                assert connection.recv(1) == b""


def test_none_of_that_was_an_error_in_the_server(server):
    assert "Traceback" not in server.log.read_text()


def test_a_socket_takes_no_language_from_the_request_before_it_on_its_connection(server):
    """Twisted starts a pipelined request from within the task that answers the one before."""

    def head(route, headers):
        headers |= {"Host": "localhost", "Authorization": f"Bearer {server.tokens['admin']}"}
        lines = [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
        return "\r\n".join([f"GET {route} HTTP/1.1", *lines, "", ""]).encode()

    def read_until(end):
        received = b""
        while end not in received:
            piece = connection.recv(4096)
            assert piece, received
            received += piece
        return received

    with socket.create_connection(("127.0.0.1", server.port), 60) as connection:
        connection.sendall(head("/api/workspaces", {"Accept-Language": "pt"}) + head("/ws", dict(UPGRADE)))
        assert b"Content-Language: pt" in read_until(b"HTTP/1.1 101")
        connection.sendall(request_frame("session.subscribe"))
        assert b"This field is required" in read_until(b"timestamp")
