"""Opens what a release stored, and reads it as a client would."""

import contextlib
import hashlib
import json
import sqlite3
import tarfile
import zipfile
from pathlib import Path

from tests.support.server import Server
from tests.support.waiting import wait_for

# Where samples are made. A test opens them elsewhere, and `relocate` mends their paths.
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
        if (release / "git.tar.xz").exists():
            relocate(release, form, server)
        server.start()
        wait_for(
            lambda: {one.get("state", "idle") for one in server.ok("GET", "/api/sessions")["sessions"]} == {"idle"},
            "the turn that was under way to be closed",
        )
        yield server


def relocate(release, form, server):
    """Unpack the repositories as if they had been made here. After a restore, the tasks' own folders are gone."""
    old, new = str(ROOT), str(server.folder)
    with tarfile.open(release / "git.tar.xz") as archive:
        for member in archive:
            path = server.folder / member.name
            if form == "backup" and member.name.startswith("home/"):
                continue
            if member.isdir():
                path.mkdir(parents=True, exist_ok=True)
            else:
                path.write_bytes(archive.extractfile(member).read().replace(old.encode(), new.encode()))
    with contextlib.closing(sqlite3.connect(server.home / "kandev.sqlite3")) as database, database:
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            for (column,) in database.execute("SELECT name FROM pragma_table_info(?)", [table]).fetchall():
                change = f'UPDATE "{table}" SET "{column}" = replace("{column}", ?, ?) WHERE instr("{column}", ?) = 1'
                database.execute(change, [old, new, old])


def read(server, user, route):
    response = server.http("GET", route, user, {"Host": "localhost"})
    if not response.ok:
        return response.status_code
    if response.headers["Content-Type"] != "application/json":
        return hashlib.sha256(response.content).hexdigest()
    text = response.text.replace(str(server.folder), str(ROOT))
    return json.loads(text, object_hook=lambda members: {key: members[key] for key in members if key not in NOT_STORED})
