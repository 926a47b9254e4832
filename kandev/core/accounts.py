"""The account type, for apps that must not import the accounts app."""

from typing import TYPE_CHECKING, cast

from django.http import HttpRequest

if TYPE_CHECKING:
    from kandev.accounts.models import User
else:
    from django.contrib.auth.models import AbstractUser as User

__all__ = ["RESERVED_NAMES", "User", "signed_in"]

# The senders of prompts that are not people.
RESERVED_NAMES = ("agent", "workflow")


def signed_in(request: HttpRequest) -> User:
    """The caller. Middleware or DRF has already turned anonymous requests away."""
    return cast(User, request.user)
