from django.contrib.auth import logout
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from kandev.core.accounts import signed_in
from kandev.core.wakeups import account_topic, announce


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    topic = account_topic(signed_in(request).pk)
    logout(request)
    # Only now: a socket that rechecked any sooner would still find its cookie good.
    announce(topic)
    return redirect("sign-in")


@never_cache
def still_signed_in(request: HttpRequest) -> HttpResponse:
    """Confirm the sign-in to a page whose socket has closed. Middleware answers 401 if it has ended."""
    return HttpResponse("yes", content_type="text/plain")
