from typing import Any

from django.core.management.base import BaseCommand, CommandError

from kandev.cli.client import printable
from kandev.core.schema import migrate
from kandev.server.diagnosis import diagnose


class Command(BaseCommand):
    help = "Check git, the sandbox, the disk, and each workspace, agent and forge. No prompt is sent."
    requires_system_checks = []

    def handle(self, *args: str, **options: Any) -> None:
        migrate()
        problems = 0
        for finding in diagnose():
            problems += bool(finding.problem)
            verdict = self.style.ERROR("FAIL") if finding.problem else self.style.SUCCESS("ok  ")
            heading = ": ".join(filter(None, [finding.subject, finding.note]))
            self.stdout.write(f"{verdict}  {printable(heading)}")
            for line in finding.problem.splitlines():
                self.stdout.write(f"      {printable(line)}")
        if problems:
            raise CommandError(f"{problems} of the checks failed.")
