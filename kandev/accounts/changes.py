"""Changes to an account. Saving one makes its open sockets check their access again."""

from django.contrib.auth.models import Permission
from django.contrib.sessions.backends.base import SessionBase
from django.db import transaction

from kandev.accounts.models import User

CLASSIFY = {"content_type__app_label": "kandev_routing", "codename": "classify"}


@transaction.atomic
def set_rights(user: User, *, active: bool, admin: bool, classifies: bool) -> None:
    user.is_active, user.is_superuser, user.is_staff = active, admin, admin
    user.save(update_fields=["is_active", "is_superuser", "is_staff"])
    change = user.user_permissions.add if classifies else user.user_permissions.remove
    change(*Permission.objects.filter(**CLASSIFY))


def set_password(user: User, password: str, kept_session: SessionBase | None = None) -> None:
    """Set the password, and end every sign-in that used the old one. The caller renews `kept_session`."""
    user.set_password(password)
    user.save(update_fields=["password"], kept_session=kept_session)


def set_language(user: User, language: str) -> None:
    user.language = language
    user.save(update_fields=["language"])
