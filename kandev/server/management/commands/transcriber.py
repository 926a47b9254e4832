from typing import Any

from django.core.management.base import BaseCommand

from kandev.server.cluster import run_worker
from kandev.server.loops import FOR_RECORDINGS


class Command(BaseCommand):
    help = "Transcribe recordings and erase old audio, as one process of several."
    requires_system_checks = []

    def handle(self, *args: str, **options: Any) -> None:
        run_worker("kandev transcriber", FOR_RECORDINGS)
