import hashlib
import secrets

from kandev.accounts.models import Token, User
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
    return User.objects.filter(tokens__digest=_digest(secret.strip()), is_active=True).first()


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
