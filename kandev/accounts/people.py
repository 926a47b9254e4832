"""Creating accounts, the first one included."""

from django.contrib.contenttypes.models import ContentType
from django.db import transaction
from django.utils.crypto import constant_time_compare, salted_hmac

from kandev.accounts.models import User
from kandev.core.errors import NotFound


@transaction.atomic
def create_account(name: str, password: str | None, *, admin: bool) -> User:
    """Create an account, or raise ValidationError for a bad name. Without a password, only tokens work."""
    _lock_names()
    user = User(username=User.normalize_username(name), is_staff=admin, is_superuser=admin)
    user.set_password(password)
    user.full_clean()
    user.save()
    return user


def setup_secret() -> str | None:
    """Return the secret in the first-run link, for as long as there is no account."""
    return None if User.objects.exists() else salted_hmac("kandev.setup", "", algorithm="sha256").hexdigest()[:32]


def opens_setup(secret: str) -> bool:
    expected = setup_secret()
    return expected is not None and constant_time_compare(secret, expected)


@transaction.atomic
def create_first_admin(secret: str, name: str, password: str) -> User:
    """Create the first admin, which uses up the first-run link."""
    _lock_names()
    if not opens_setup(secret):
        raise NotFound
    return create_account(name, password, admin=True)


def _lock_names() -> None:
    # Two concurrent posts would both find the name free. There is no row to lock yet, so lock the content type.
    ContentType.objects.select_for_update().get(app_label="accounts", model="user")
