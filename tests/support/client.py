"""A client of the socket at /ws."""

import itertools
import json

from websockets.sync.client import connect


class Refused(Exception):
    def __init__(self, payload):
        super().__init__(payload)
        self.code, self.payload = payload["code"], payload


class Socket:
    """Closed with its server's fixture."""

    def __init__(self, server, user="admin", headers=(), **options):
        credentials = {"Authorization": f"Bearer {server.tokens[user]}"} if user else {}
        options = {"max_queue": None, "compression": None, "proxy": None, "open_timeout": 60} | options
        url = f"ws://127.0.0.1:{server.port}/ws"
        self.connection = server.cleanup.enter_context(
            connect(url, additional_headers=credentials | dict(headers), **options)
        )
        self.ids = itertools.count(1)
        self.notifications = []

    def exchange(self, data):
        """Send anything, and return the next frame that is not a notification."""
        self.connection.send(data)
        while (frame := json.loads(self.connection.recv(60)))["type"] == "notification":
            self.notifications.append(frame)
        return frame

    def ask(self, action, **payload):
        request = {"id": str(next(self.ids)), "type": "request", "action": action, "payload": payload}
        reply = self.exchange(json.dumps(request))
        assert (reply["id"], reply["action"]) == (request["id"], action)
        if reply["type"] == "error":
            raise Refused(reply["payload"])
        return reply["payload"]

    def queue(self, name, session, **payload):
        return self.ask(f"message.queue.{name}", **session, **payload)

    def add(self, session, content, **payload):
        return self.queue("add", session, content=content, **payload)

    def notified(self, action, matching=lambda payload: True):
        """The payload of the next such notification. Earlier ones of any kind are dropped."""
        while True:
            frame = self.notifications.pop(0) if self.notifications else json.loads(self.connection.recv(60))
            if frame["action"] == action and matching(frame["payload"]):
                return frame["payload"]
