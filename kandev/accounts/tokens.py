import hashlib
import secrets

from django.db.models import QuerySet

from kandev.accounts.models import Token, User
from kandev.core.prepared import Prepared
from kandev.core.wakeups import account_topic, announce


def issue_token(user: User, label: str = "") -> str:
    secret = f"kdv_{secrets.token_urlsafe(32)}"
    Token.objects.create(user=user, label=label, digest=_digest(secret))
    return secret


def revoke_token(token: Token) -> None:
    token.delete()
    announce(account_topic(token.user_id))


def owner_of(authorization: str) -> User | None:
    """The active account behind an Authorization header."""
    scheme, _, secret = authorization.partition(" ")
    if scheme.lower() != "bearer":
        return None
    return _owner.first(_digest(secret.strip()))


@Prepared
def _owner(digest: str) -> QuerySet[User]:
    return User.objects.filter(tokens__digest=digest, is_active=True)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
