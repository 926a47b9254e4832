"""Recognises a full disk and a locked database. Any write can hit them, so each transport checks its errors here."""

import errno
import logging
import shutil
import sqlite3

from django.conf import settings

from kandev.core.errors import Refusal
from kandev.core.stored_text import sentence

logger = logging.getLogger(__name__)

# What stored files leave for the database. With less than this, the data folder counts as full.
RESERVE_BYTES = 2**20
# A quota, or a limit on a file's size, reaches SQLite as a write that failed.
SQLITE_NO_SPACE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
POSTGRESQL_DISK_FULL, POSTGRESQL_LOCK_TIMEOUT = "53100", "55P03"


class Outage(Refusal):
    """A write failed for a passing cause, stored nothing, and may be retried."""


class NoSpace(Outage):
    code = "NO_SPACE"
    status = 507
    message = sentence(
        "core.disk_full", "The server's disk is full, so this could not be saved. Free some space, and try again."
    )


class DatabaseLocked(Outage):
    code = "DATABASE_LOCKED"
    status = 503
    message = sentence(
        "core.database_locked",
        "Another program has locked the database, so this could not be saved. Close it, and try again.",
    )


def outage_behind(error: BaseException | None) -> Outage | None:
    """Find the outage that caused an error, if any. Django wraps errors, so this follows the whole chain."""
    while error:
        if isinstance(error, Outage):
            return error
        sqlite, postgresql = getattr(error, "sqlite_errorcode", 0), getattr(error, "sqlstate", None)
        no_room = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if no_room or sqlite in SQLITE_NO_SPACE or postgresql == POSTGRESQL_DISK_FULL:
            return NoSpace()
        if sqlite & 0xFF == sqlite3.SQLITE_BUSY or postgresql == POSTGRESQL_LOCK_TIMEOUT:
            return DatabaseLocked()
        error = error.__cause__ or error.__context__
    return None


def log_outage(error: BaseException) -> Outage | None:
    """Find the outage that caused an error, if any, and log it in one line without a traceback."""
    if outage := outage_behind(error):
        logger.error("A write failed", extra={"code": outage.code, "cause": str(error)})
    return outage


def disk_is_full() -> bool:
    return shutil.disk_usage(settings.HOME).free < RESERVE_BYTES
