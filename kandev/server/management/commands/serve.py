import asyncio
from typing import Any

from django.core.management.base import BaseCommand, CommandParser
from django.db import connection

from kandev.core.scratch import delete_abandoned
from kandev.server import addresses, cluster, web
from kandev.server.copy_detection import keep_renewing_mark, renew_mark
from kandev.server.folder_lock import lock_data_folder
from kandev.server.lifecycle import run_loops
from kandev.server.loops import BESIDE_AGENTS, FOR_RECORDINGS
from kandev_programs.host import keep_hosting
from kandev_runner.supervisor import run_beside_server


class Command(BaseCommand):
    help = "Migrate the database, then serve Kandev."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        addresses.add_arguments(parser)
        parser.add_argument("--web-only", action="store_true", help="run no agents or jobs: for several machines")

    def handle(self, *args: str, host: str, port: int, web_only: bool, **options: Any) -> None:
        if web_only:
            cluster.require_shared_settings("kandev serve --web-only")
        else:
            self.lock = lock_data_folder()
        name = addresses.local_name(host, port, self.stderr)
        listener = web.bind(host, port)
        cluster.connect()
        self.stdout.write(addresses.welcome(name, listener.getsockname()[1]))
        self.stdout.flush()
        connection.close()
        if web_only:
            web.Server(listener, lambda: asyncio.to_thread(delete_abandoned)).run()
        else:
            loops = [run_beside_server, keep_hosting, keep_renewing_mark]
            web.Server(listener, lambda: run_loops(loops, later=BESIDE_AGENTS + FOR_RECORDINGS)).run()
            renew_mark()
