from django.core.management.base import BaseCommand

from kandev import send


class Command(BaseCommand):
    """Here for `kandev help`. `kandev.cli` runs `send` itself, before Django would make a data folder."""

    def print_help(self, prog_name: str, subcommand: str) -> None:
        send.main(["--help"])

    def run_from_argv(self, argv: list[str]) -> None:
        send.main(argv[2:])
