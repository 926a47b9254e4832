from types import ModuleType

from django.core.management.base import BaseCommand


class ClientCommand(BaseCommand):
    """Lists a client command in `kandev help`. `kandev.cli` runs it directly, so that Django makes no data folder."""

    module: ModuleType

    def print_help(self, prog_name: str, subcommand: str) -> None:
        self.module.main(["--help"])

    def run_from_argv(self, argv: list[str]) -> None:
        self.module.main(argv[2:])
