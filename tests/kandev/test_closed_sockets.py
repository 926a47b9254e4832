"""A client that leaves while its answer is being made. No real one can be made to hit that moment."""

ANSWER_LATE = """
import asyncio
from kandev.server.web import Server
from kandev.server.connections import Socket
for state in (Socket.STATE_CLOSING, Socket.STATE_CLOSED):
    socket = Socket()
    socket.server, socket.state = Server.__new__(Server), state
    socket.server.connections = {socket: {}}
    asyncio.run(socket.send({"type": "websocket.send", "text": "late"}))
    print("dropped")
"""


def test_an_answer_for_a_socket_that_has_just_closed_is_dropped_quietly(install):
    assert install.command("shell", "-v0", "-c", ANSWER_LATE).split() == ["dropped", "dropped"]
