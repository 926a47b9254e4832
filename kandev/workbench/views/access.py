from django.contrib.auth import logout
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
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
