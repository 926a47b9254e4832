from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from kandev_recordings.transcription.transcriber import run_as_child


class Command(BaseCommand):
    help = "Internal: the child process that `kandev serve` and `kandev transcriber` start while there are jobs."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("worker")

    def handle(self, *args: str, worker: str, **options: Any) -> None:
        run_as_child(worker)
