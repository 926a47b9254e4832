"""Races between real connections, paused at chosen SQL statements."""

import re
import threading
from concurrent.futures import Future

from django.db import connection

from tests.support.waiting import wait_for


class Racer:
    """Runs `call` on its own thread and connection, and holds it before the first statement matching `pause_at`."""

    def __init__(self, call, pause_at=None):
        self.pause_at, self.outcome = pause_at, Future()
        self.paused, self.resumed = threading.Event(), threading.Event()
        self.statement = self.backend = None
        threading.Thread(target=self._run, args=[call], daemon=True).start()
        if pause_at:
            wait_for(lambda: self.paused.is_set() or self.outcome.done(), f"the statement {pause_at}")
            assert self.paused.is_set(), f"never reached {pause_at}: {self.outcome.result()}"

    def _run(self, call):
        try:
            with connection.execute_wrapper(self._watch):
                result = call()
        except BaseException as error:
            connection.close()
            self.outcome.set_exception(error)
        else:
            connection.close()
            self.outcome.set_result(result)

    def _watch(self, execute, sql, params, many, context):
        if self.pause_at and not self.paused.is_set() and re.search(self.pause_at, sql):
            self.paused.set()
            assert self.resumed.wait(60), "never resumed"
        if connection.vendor == "postgresql":
            self.backend = connection.connection.info.backend_pid
        self.statement = sql
        try:
            return execute(sql, params, many, context)
        finally:
            self.statement = None

    def _is_blocked(self):
        if connection.vendor == "sqlite":
            return (self.statement or "").startswith("BEGIN")
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_blocking_pids(%s)", [self.backend or 0])
            return bool(cursor.fetchone()[0])

    def blocks(self):
        """Wait until the call waits for a lock (True) or has ended without waiting (False)."""
        wait_for(lambda: self.outcome.done() or self._is_blocked(), "the call to block or end")
        return not self.outcome.done()

    def result(self):
        """Let the call go on, and return what it returns or raise what it raises."""
        self.resumed.set()
        return self.outcome.result(60)
