import contextlib
import hashlib
import secrets
from datetime import datetime, timedelta

from django.db import DatabaseError
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.accounts.models import Token, User
from kandev.core.database import lock_timeout
from kandev.core.errors import Invalid
from kandev.core.wakeups import account_topic, announce
from kandev_tasks.models import Workspace

# A busy script must not cost a write for each request.
LAST_USE_PRECISION = timedelta(minutes=1)


def issue_token(
    user: User,
    label: str = "",
    *,
    scope: str = "",
    workspace: Workspace | None = None,
    expires_at: datetime | None = None,
) -> str:
    if (scope == Token.Scope.SEND) != (workspace is not None):
        raise Invalid(_("A token that sends prompts needs a workspace, and no other token takes one."))
    secret = f"kdv_{secrets.token_urlsafe(32)}"
    user.tokens.create(label=label, digest=_digest(secret), scope=scope, workspace=workspace, expires_at=expires_at)
    return secret


def revoke_token(token: Token) -> None:
    token.delete()
    announce(account_topic(token.user_id))


def token_of(authorization: str) -> Token | None:
    """Return the token in an Authorization header, unless it has expired or its account is not active."""
    scheme, _space, secret = authorization.partition(" ")
    if scheme.lower() != "bearer":
        return None
    token = Token.objects.select_related("user").filter(digest=_digest(secret.strip()), user__is_active=True).first()
    return None if token is None or token.has_expired else token


def record_use(token: Token) -> None:
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > LAST_USE_PRECISION:
        # Reading goes on when the disk is full, or the write lock is held.
        with contextlib.suppress(DatabaseError), lock_timeout(0.5):
            Token.objects.filter(pk=token.pk).update(last_used_at=now)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
