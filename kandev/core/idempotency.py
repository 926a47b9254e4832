"""A form that is posted twice, by a reload or after Back, acts once."""

from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from kandev.core.accounts import View
from kandev.core.models import Submission

# Stored digests were made with it.
SALT = "kandev.core.repeats"

REMEMBERED = timedelta(days=7)


def create_once(key: str, make: Callable[[], str]) -> tuple[str, bool]:
    """Run `make` once per key. Return its location, and whether this call ran it. An empty location rolls back."""
    with transaction.atomic():
        # A concurrent duplicate blocks here, on the key, until the first has committed.
        submission, new = Submission.objects.get_or_create(
            digest=salted_hmac(SALT, key, algorithm="sha256").hexdigest()
        )
        if not new:
            return submission.location, False
        submission.location = make()
        if submission.location:
            submission.save()
        else:
            transaction.set_rollback(True)
    Submission.objects.filter(created_at__lt=timezone.now() - REMEMBERED).delete()
    return submission.location, True


def once(view: View) -> View:
    """Make a creating view idempotent: a repeated post is redirected to the Location that the first returned.

    The view runs in one transaction, so it must do no slow outside work.
    """

    @wraps(view)
    def guarded(request: HttpRequest, **route: Any) -> HttpResponse:
        # Django masks this token anew for each rendering, so it tells a repeat from a fresh form with the same values.
        if "csrfmiddlewaretoken" not in request.POST:
            return view(request, **route)
        response = HttpResponse()

        def answer() -> str:
            nonlocal response
            response = view(request, **route)
            return response.get("Location", "")

        location, new = create_once(f"{request.user.pk} {request.get_full_path()} {request.POST.urlencode()}", answer)
        if new:
            return response
        messages.info(request, _("That form had been sent already, so nothing was done twice."))
        return HttpResponseRedirect(location)

    return guarded
