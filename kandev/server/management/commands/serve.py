from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import connection
from filelock import FileLock, Timeout

from kandev.accounts.people import setup_secret
from kandev.server import web
from kandev.server.loops import RUNNER_LOOPS, TRANSCRIBER_LOOPS, run_loops
from kandev.server.schema import migrate


class Command(BaseCommand):
    help = "Migrate the database, then serve Kandev."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *args: str, host: str, port: int, **options: Any) -> None:
        lock = FileLock(settings.HOME / "serve.lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise CommandError(
                f"Another Kandev is serving {settings.HOME}. Stop it, or set KANDEV_HOME to another folder."
            ) from None
        listener = web.bind(host, port)
        migrate()
        url = settings.PUBLIC_URL or f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.stdout.write(f"Kandev is at {url}")
        if secret := setup_secret():
            self.stdout.write(f"Create the admin account at {url}/setup/{secret}")
        self.stdout.flush()
        connection.close()
        web.serve(listener, lambda: run_loops(RUNNER_LOOPS + TRANSCRIBER_LOOPS))
