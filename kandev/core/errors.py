from typing import TYPE_CHECKING, Any

from django.utils.translation import gettext_lazy as _

from kandev.core.stored_text import sentence

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise


class Refusal(Exception):
    """A request that was turned down and changed nothing. Its message never repeats what was sent."""

    code = "BAD_REQUEST"
    status = 400
    message: "StrOrPromise" = _("The request is malformed.")

    def __init__(self, message: "StrOrPromise | None" = None, **details: Any) -> None:
        self.message = message or self.message
        self.details = details
        super().__init__(self.message)


class Invalid(Refusal):
    code = "VALIDATION_ERROR"


class Forbidden(Refusal):
    code = "FORBIDDEN"
    status = 403
    message: "StrOrPromise" = _("Only an admin can do this.")


class NotFound(Refusal):
    """Also the answer for what exists but is not the caller's."""

    code = "NOT_FOUND"
    status = 404
    message: "StrOrPromise" = _("Not found")


class Conflict(Refusal):
    code = "CONFLICT"
    status = 409


class TooLarge(Refusal):
    code = "TOO_LARGE"
    status = 413


class InternalError(Refusal):
    """Raised once the cause has been logged. Unlike a refusal, a failed commit may have taken effect."""

    code = "INTERNAL_ERROR"
    status = 500
    message: "StrOrPromise" = sentence("core.internal_error", "Something went wrong. The server's log has the cause.")
