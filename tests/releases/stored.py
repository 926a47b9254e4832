"""Opens what a release stored, and reads it as a client would."""

import contextlib
import hashlib
import zipfile
from pathlib import Path

from tests.support.server import Server
from tests.support.waiting import wait_for

# Where samples are made. The paths in them lead here, and no test needs it to exist.
ROOT = Path("/tmp/kandev-samples")
# These describe the process that answers, or how often it has looked.
NOT_STORED = {"queue_status_epoch", "queue_status_generation", "cursor", "revision"}


@contextlib.contextmanager
def serve(release, form, folder, tokens):
    with Server(folder) as server:
        # The samples grow older every day.
        server.env["KANDEV_AUDIO_RETENTION_DAYS"] = "0"
        server.tokens = tokens
        if form == "backup":
            server.command("restore", release / "backup.zip")
        else:
            with zipfile.ZipFile(release / "folder.zip") as archive:
                archive.extractall(server.home)
        server.start()
        wait_for(
            lambda: {one.get("state", "idle") for one in server.ok("GET", "/api/sessions")["sessions"]} == {"idle"},
            "the turn that was under way to be closed",
        )
        yield server


def read(server, user, route):
    response = server.http("GET", route, user, {"Host": "localhost"})
    if not response.ok:
        return response.status_code
    if response.headers["Content-Type"] != "application/json":
        return hashlib.sha256(response.content).hexdigest()
    return response.json(object_hook=lambda members: {key: members[key] for key in members if key not in NOT_STORED})
