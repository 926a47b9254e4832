import asyncio
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import connection

from kandev.accounts.people import setup_secret
from kandev.core.scratch import delete_abandoned
from kandev.server import cluster, web
from kandev.server.copy_detection import keep_renewing_mark, renew_mark
from kandev.server.folder_lock import lock_data_folder
from kandev.server.lifecycle import run_loops
from kandev.server.loops import BESIDE_AGENTS, FOR_RECORDINGS
from kandev_programs.host import keep_hosting
from kandev_runner.supervisor import run_beside_server

EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "[::1]"}


class Command(BaseCommand):
    help = "Migrate the database, then serve Kandev."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="other than loopback, it needs KANDEV_PUBLIC_URL")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--web-only", action="store_true", help="run no agents or jobs: for several machines")

    def handle(self, *args: str, host: str, port: int, web_only: bool, **options: Any) -> None:
        if web_only:
            cluster.require_shared_settings("kandev serve --web-only")
        else:
            self.lock = lock_data_folder()
        name = self.name_of(host, port)
        listener = web.bind(host, port)
        cluster.connect()
        url = settings.PUBLIC_URL or f"http://{name}:{listener.getsockname()[1]}"
        self.stdout.write(f"Kandev is at {url}")
        if secret := setup_secret():
            self.stdout.write(f"Create the admin account at {url}/setup/{secret}")
        self.stdout.flush()
        connection.close()
        if web_only:
            web.Server(listener, lambda: asyncio.to_thread(delete_abandoned)).run()
        else:
            loops = [run_beside_server, keep_hosting, keep_renewing_mark, *BESIDE_AGENTS, *FOR_RECORDINGS]
            web.Server(listener, lambda: run_loops(loops)).run()
            renew_mark()

    def name_of(self, host: str, port: int) -> str:
        """Return the host's name for a local browser. Kandev answers only to loopback and its public name."""
        name = EVERY_ADDRESS.get(host) or (f"[{host}]" if ":" in host else host)
        advice = "Set KANDEV_PUBLIC_URL to the address that people will open, such as"
        if not settings.PUBLIC_URL and name not in settings.LOOPBACK_HOSTS:
            raise CommandError(f"{advice} http://{name}:{port}, or https://… behind a TLS proxy.")
        if not settings.PUBLIC_URL and host in EVERY_ADDRESS:
            self.stderr.write(f"Kandev answers only as localhost. {advice} https://kandev.example.")
        return name
