from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandParser

from kandev.server.backups import back_up


class Command(BaseCommand):
    help = "Write one archive of the database, the stored files and the keys. Kandev may be running."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="such as kandev.zip; an earlier backup of that name is replaced")

    def handle(self, *args: str, file: Path, **options: Any) -> None:
        back_up(file)
        self.stdout.write(f"Wrote {file}. It holds Kandev's keys, so keep it private.")
        if settings.S3_BUCKET:
            self.stderr.write("Files in the S3 bucket are not in it. Back the bucket up too.")
