from typing import Any

from django.core.management.base import BaseCommand

from kandev.server.cluster import run_worker
from kandev.server.loops import BESIDE_AGENTS
from kandev_runner.supervisor import run_alone


class Command(BaseCommand):
    help = "Run agents and background work, and serve nothing. For several machines."
    requires_system_checks = []

    def handle(self, *args: str, **options: Any) -> None:
        run_worker("kandev runner", [run_alone, *BESIDE_AGENTS])
