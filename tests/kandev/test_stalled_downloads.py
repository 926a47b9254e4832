"""Clients that ask for a large file and take none of it."""

import contextlib
import select
import socket

import pytest

from tests.support.memory import MIB
from tests.support.project import Project
from tests.support.waiting import wait_for

SERVE = """
from django.core.management import call_command
from django.db import connection
from kandev.server import connections
connections.STALL_SECONDS = {seconds}
connection.settings_dict["OPTIONS"].get("pool", {{}}).update(max_size=4)
call_command("serve", port={port})
"""


@pytest.fixture
def stall(install):
    """`stall(count, seconds)` starts a server that waits so long for a reader, and that many downloads from it."""

    def stall(count, seconds):
        install.spawn("shell", "-c", SERVE.format(seconds=seconds, port=install.port))
        wait_for(install.answers, "the server to start", 180)
        form = {"files": {"file": ("big", bytes(20 * MIB))}, "data": {"workspace_id": Project(install).workspace["id"]}}
        key = install.http("POST", "/api/attachments", **form).json()["attachment_id"]
        head = (
            f"GET /api/attachments/{key} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {install.tokens['admin']}"
        )
        for _ in range(count):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", install.port), 60))
            client.sendall(f"{head}\r\n\r\n".encode())
            assert client.recv(12) == b"HTTP/1.1 200"
        return client

    with contextlib.ExitStack() as clients:
        yield stall


def test_one_is_dropped(stall):
    hangups = select.poll()
    hangups.register(stall(1, seconds=0.5), select.POLLHUP)
    assert hangups.poll(60_000)


@pytest.mark.postgresql
def test_they_hold_none_of_the_pools_connections(stall, install):
    stall(6, seconds=60)
    assert install.answers()
