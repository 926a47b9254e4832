import argparse
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandParser

from kandev.server.backups import back_up
from kandev.server.passphrases import add_passphrase_file, ask_passphrase, read_passphrase


class Command(BaseCommand):
    help = "Write one archive of the database, the stored files, the keys and unmerged work. Kandev may be running."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="such as kandev.zip; an earlier backup of that name is replaced")
        parser.add_argument("--passphrase", action="store_true", help="ask for one, and encrypt the archive with it")
        add_passphrase_file(parser)
        # The work is always saved, but a cron line that asks for it must not fail.
        parser.add_argument("--with-work", action="store_true", help=argparse.SUPPRESS)

    def handle(self, *args: str, file: Path, **options: Any) -> None:
        passphrase = None
        if options["passphrase_file"] is not None:
            passphrase = read_passphrase(options["passphrase_file"])
        elif options["passphrase"]:
            passphrase = ask_passphrase(twice=True)
        back_up(file, passphrase=passphrase)
        advice = (
            "Nothing opens it without its passphrase." if passphrase else "It holds Kandev's keys, so keep it private."
        )
        self.stdout.write(f"Wrote {file}. {advice}")
        if settings.S3_BUCKET:
            self.stderr.write("Files in the S3 bucket are not in it. Back the bucket up too.")
