"""The account type and the caller, for apps that must not import the accounts app."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, cast

from django.dispatch import Signal
from django.http import HttpRequest, HttpResponse

from kandev.core.errors import Forbidden

if TYPE_CHECKING:
    from kandev.accounts.models import User
else:
    from django.contrib.auth.models import AbstractUser as User

__all__ = ["User", "View", "admins_only", "sign_ins_ended", "signed_in"]

View = Callable[..., HttpResponse]

# Every browser of `user` is signed out, but the one with `kept_session`, which may be None.
sign_ins_ended = Signal()


def signed_in(request: HttpRequest) -> User:
    """Return the caller. Middleware or DRF has already turned anonymous requests away."""
    return cast(User, request.user)


def admins_only(view: View) -> View:
    @wraps(view)
    def checked(request: HttpRequest, **route: Any) -> HttpResponse:
        if not signed_in(request).is_superuser:
            raise Forbidden
        return view(request, **route)

    return checked
