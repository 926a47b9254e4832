"""A real ntfy on loopback."""

import contextlib
import json

import requests

from tests.support.machine import program
from tests.support.services import TOOLS, Service


class Ntfy(Service):
    def __init__(self, folder):
        super().__init__(folder)
        self.address = f"127.0.0.1:{self.port}"
        # An empty file, in place of the machine's own settings.
        (folder / "server.yml").touch()
        self.command = [
            program("ntfy", "ntfy (conda-forge: ntfy)", TOOLS / "ntfy/bin"),
            "serve",
            "--config=server.yml",
            f"--listen-http={self.address}",
            "--cache-file=cache.db",
            "--visitor-request-limit-exempt-hosts=127.0.0.1",
        ]

    def answers(self):
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(f"http://{self.address}/v1/health", timeout=60).ok

    def url(self, topic):
        """For Apprise. Without the mode, it may take a host for a topic on the public server."""
        return f"ntfy://{self.address}/{topic}?mode=private"

    def messages(self, topic):
        """Each has a `title` and a `message`. A burst is one, with each task's title and what happened on a line."""
        answer = requests.get(f"http://{self.address}/{topic}/json?poll=1", timeout=60)
        answer.raise_for_status()
        return [json.loads(line) for line in answer.content.splitlines()]

    def text(self, topic):
        return "\n".join(f"{each['title']} — {each['message']}" for each in self.messages(topic))
