"""A client of the socket at /ws/terminal."""

import itertools
import json
import re
from urllib.parse import urlencode

from websockets.sync.client import connect

from tests.support.client import Refused

MARKS = itertools.count(1)


class Terminal:
    """Closed with its server's fixture. `seen` is the output since the last reset."""

    def __init__(self, server, task, user="admin", headers=(), **query):
        credentials = {"Authorization": f"Bearer {server.tokens[user]}"} if user else {}
        url = f"ws://127.0.0.1:{server.port}/ws/terminal?{urlencode({'task_id': task} | query)}"
        options = {"compression": None, "proxy": None, "open_timeout": 60, "close_timeout": 0.1}
        self.connection = server.cleanup.enter_context(
            connect(url, additional_headers=credentials | dict(headers), **options)
        )
        self.acknowledges = query.get("acknowledges")
        self.seen, self.read_to, self.resets = bytearray(), 0, 0
        self.size = self.notified("terminal.reset")

    def next(self, seconds=60):
        """Bytes of output, or a notification."""
        frame = self.connection.recv(seconds)
        if isinstance(frame, bytes):
            self.seen += frame
            if self.acknowledges:
                self.tell("drawn", count=len(frame))
            return frame
        frame = json.loads(frame)
        if frame["type"] == "error":
            raise Refused(frame["payload"])
        if frame["action"] == "terminal.reset":
            self.seen, self.read_to, self.resets = bytearray(), 0, self.resets + 1
        return frame

    def notified(self, action):
        while isinstance(frame := self.next(), bytes) or frame["action"] != action:
            pass
        return frame["payload"]

    def tell(self, action, **payload):
        self.connection.send(json.dumps({"action": f"terminal.{action}", "payload": payload}))

    def type(self, keys):
        self.connection.send(keys.encode())

    def expect(self, pattern):
        """Read on from the last match to the next, and return its group, if it has one."""
        wanted, searched = re.compile(pattern.encode(), re.DOTALL), 0
        while not (match := wanted.search(bytes(self.seen[(start := max(self.read_to, searched - 2**16)) :]))):
            searched, resets = len(self.seen), self.resets
            try:
                self.next()
            except TimeoutError:
                raise AssertionError(f"No {pattern!r} in {bytes(self.seen[-300:])!r}") from None
            searched *= resets == self.resets
        self.read_to = start + match.end()
        return match[1].decode() if match.groups() else None

    def run(self, command):
        """What it printed. The marks are computed, so the echo of the line does not hold them."""
        mark = next(MARKS)
        self.type(f'echo "<$(({mark}))<$({command} 2>&1)>$(({mark}))>"\r')
        return self.expect(f"<{mark}<(.*?)>{mark}>").replace("\r\n", "\n")
