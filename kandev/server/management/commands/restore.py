from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandParser

from kandev.server.backups import restore
from kandev.server.passphrases import add_passphrase_file, read_passphrase
from kandev.server.takeover import SUSPENDED


class Command(BaseCommand):
    help = "Restore an archive from `kandev backup` into an empty data folder."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        add_passphrase_file(parser)

    def handle(self, *args: str, file: Path, **options: Any) -> None:
        named = options["passphrase_file"]
        paused = restore(file, passphrase=None if named is None else read_passphrase(named))
        self.stdout.write(f"Restored into {settings.HOME}. Start it with: kandev serve")
        self.stdout.write(SUSPENDED)
        if paused:
            self.stdout.write(f"Queues that are paused, since their prompts may have run after the backup: {paused}")
