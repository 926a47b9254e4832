from typing import Any

from django.core.management.base import BaseCommand

from kandev.server.cluster import run_worker
from kandev.server.loops import RUNNER_LOOPS


class Command(BaseCommand):
    help = "Run agents and background work, and serve nothing. For several machines."
    requires_system_checks = []

    def handle(self, *args: str, **options: Any) -> None:
        run_worker("kandev runner", ["kandev_runner.supervisor.run_alone", *RUNNER_LOOPS])
