from django.core.management.base import BaseCommand, CommandError

from kandev.demo import command


class Command(BaseCommand):
    """Here for `kandev help`. `kandev.cli` runs `demo` itself, before Django would open the real data folder."""

    def print_help(self, prog_name: str, subcommand: str) -> None:
        command.main(["--help"])

    def handle(self, *args: str, **options: object) -> None:
        raise CommandError("Run this as `kandev demo`.")
