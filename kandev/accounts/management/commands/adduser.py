import sys
from getpass import getpass
from typing import Any

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser

from kandev.accounts.people import create_account
from kandev.core.schema import migrate


class Command(BaseCommand):
    help = "Create an account. On a terminal this asks for its password."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--admin", action="store_true")

    def handle(self, *args: str, name: str, admin: bool, **options: Any) -> None:
        migrate()
        try:
            user = create_account(name, ask_password() if sys.stdin.isatty() else None, admin=admin)
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
        hint = "" if user.has_usable_password() else f" To give it a password: kandev changepassword {user}"
        self.stdout.write(f"Created {user}.{hint}")


def ask_password() -> str:
    password = getpass("Password: ")
    validate_password(password)
    if getpass("Password again: ") != password:
        raise CommandError("The two passwords differ.")
    return password
