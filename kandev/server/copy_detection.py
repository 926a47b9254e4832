"""Detects a database that was copied behind Kandev's back, as by `pg_restore` or `cp`."""

import asyncio
import contextlib
import sys

from django.conf import settings
from django.db import DatabaseError, connection

from kandev.core.database import in_thread, lock_timeout
from kandev.core.files import sync_to_disk
from kandev.core.models import Install
from kandev.core.schema import startup_lock
from kandev.core.text import new_id
from kandev.server.takeover import SUSPENDED, is_suspended, take_over

# In the data folder, beside an SQLite database.
MARKS = "marks"
RENEW_SECONDS = 600


def take_over_if_copied() -> None:
    """Take the database over if it is a copy, and renew its mark. Call this at each start, before any work."""
    with startup_lock():
        stored = Install.objects.get_or_create()[0].mark
        if stored and stored != _found_mark(stored):
            take_over()
        if connection.vendor == "sqlite":
            renew_mark()
        else:
            Install.objects.update(mark=_postgresql_mark())
    if is_suspended():
        print(SUSPENDED, file=sys.stderr)


def renew_mark() -> None:
    """Replace the file that marks an SQLite database, so that an older database put in its place is noticed too."""
    if connection.vendor != "sqlite":
        return
    folder, name = settings.HOME / MARKS, new_id()
    # On a full disk or a locked database, the old mark stays good. It goes only once the new one is committed.
    with contextlib.suppress(OSError, DatabaseError), lock_timeout(1):
        folder.mkdir(exist_ok=True)
        (folder / name).touch()
        sync_to_disk(folder / name)
        sync_to_disk(folder)
        Install.objects.update(mark=_file_mark(name))
        for old in set(folder.iterdir()) - {folder / name}:
            old.unlink()


async def keep_renewing_mark() -> None:
    while True:
        await asyncio.sleep(RENEW_SECONDS)
        await in_thread(renew_mark)


def _found_mark(stored: str) -> str:
    return _file_mark(stored.partition(" ")[0]) if connection.vendor == "sqlite" else _postgresql_mark()


def _file_mark(name: str) -> str:
    # No copy can set a file's time of change. Its inode would not do, since a freed one is soon used again.
    try:
        return f"{name} {(settings.HOME / MARKS / name).stat().st_ctime_ns}"
    except FileNotFoundError:
        return ""


def _postgresql_mark() -> str:
    # A dump that is restored makes the table anew, even in the same database. A standby keeps all three.
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT system_identifier, oid, %s::regclass::oid FROM pg_control_system(), pg_database"
            " WHERE datname = current_database()",
            [Install._meta.db_table],
        )
        return " ".join(map(str, cursor.fetchone()))
