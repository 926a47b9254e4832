from datetime import timedelta
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.utils import timezone

from kandev.accounts.models import Token, User
from kandev.accounts.tokens import issue_token
from kandev.core.schema import migrate
from kandev_tasks.models import Workspace

MOST_DAYS = 36500


class Command(BaseCommand):
    help = "Print a new API token for an account."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--label", default="", help="shown beside the token in Settings")
        parser.add_argument("--scope", choices=list(filter(None, Token.Scope.values)), help="all rights by default")
        parser.add_argument("--workspace", help="the name or id of the one in which a token of scope `send` works")
        parser.add_argument("--days", type=int, help="until it expires; it never does by default")

    def handle(self, *args: str, name: str, label: str, **options: Any) -> None:
        migrate()
        user = User.objects.filter(username=name, is_active=True).first()
        if user is None:
            raise CommandError(f"There is no active account named {name}. Create it with: kandev adduser {name}")
        scope, named, days = options["scope"] or "", options["workspace"], options["days"]
        if (scope == Token.Scope.SEND) != bool(named):
            raise CommandError("--scope send and --workspace go together.")
        if days is not None and not 1 <= days <= MOST_DAYS:
            raise CommandError(f"--days must be from 1 to {MOST_DAYS}.")
        workspace = _workspace(user, named) if named else None
        expires_at = timezone.now() + timedelta(days=days) if days else None
        self.stdout.write(issue_token(user, label[:100], scope=scope, workspace=workspace, expires_at=expires_at))


def _workspace(user: User, named: str) -> Workspace:
    found = [each for each in Workspace.objects.visible_to(user) if named in (each.pk, each.name)]
    if not found:
        raise CommandError(f"{user} is a member of no workspace with that name or id.")
    if len(found) > 1:
        raise CommandError(f"Several workspaces have that name. Give an id: {', '.join(each.pk for each in found)}")
    return found[0]
