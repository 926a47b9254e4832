from django.core.management.base import BaseCommand, CommandError

from kandev.demo import command


class Command(BaseCommand):
    """Lists `demo` in `kandev help`. `kandev.cli` runs it before Django could open the real data folder."""

    def print_help(self, prog_name: str, subcommand: str) -> None:
        command.main(["--help"])

    def handle(self, *args: str, **options: object) -> None:
        raise CommandError("Run this as `kandev demo`.")
