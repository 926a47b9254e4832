from typing import Any

from django.core.management.base import BaseCommand

from kandev.core.schema import migrate
from kandev.server.folder_lock import lock_data_folder
from kandev.server.takeover import SUSPENDED, take_over


class Command(BaseCommand):
    help = "Treat the database as a restored copy, as after going back to a disk's snapshot. Stop Kandev first."
    requires_system_checks = []

    def handle(self, *args: str, **options: Any) -> None:
        with lock_data_folder():
            migrate()
            paused = take_over()
        self.stdout.write(SUSPENDED)
        if paused:
            self.stdout.write(f"Queues that are paused, since their prompts may have run after the copy: {paused}")
