from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from kandev.accounts.models import User
from kandev.accounts.tokens import issue_token
from kandev.server.schema import migrate


class Command(BaseCommand):
    help = "Print a new API token for an account."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--label", default="", help="shown beside the token in Settings")

    def handle(self, *args: str, name: str, label: str, **options: Any) -> None:
        migrate()
        user = User.objects.filter(username=name, is_active=True).first()
        if user is None:
            raise CommandError(f"There is no active account named {name}. Create it with: kandev adduser {name}")
        self.stdout.write(issue_token(user, label[:100]))
