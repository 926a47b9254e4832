from typing import Any

from django.core.management.base import BaseCommand, CommandError

from kandev.core.schema import migrate
from kandev.server.takeover import resume


class Command(BaseCommand):
    help = "Let a restored copy follow pull requests, merge, route and notify again. Kandev may be running."
    requires_system_checks = []

    def handle(self, *args: str, **options: Any) -> None:
        migrate()
        if not resume():
            raise CommandError("Nothing is suspended. If this is a copy, start it once, or run: kandev take_over")
        self.stdout.write("Background work has resumed. Paused queues and schedules stay off until you turn each on.")
