from functools import wraps
from typing import Any

from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from kandev.core.accounts import View, signed_in
from kandev_routing.errors import MayNotClassify
from kandev_routing.models import CLASSIFY, MediaRequest, RequestStatus


def operators_only(view: View) -> View:
    @wraps(view)
    def checked(request: HttpRequest, **route: Any) -> HttpResponse:
        if not signed_in(request).has_perm(CLASSIFY):
            raise MayNotClassify
        return view(request, **route)

    return checked


def page(request: HttpRequest, name: str, /, *, tab: str, **context: Any) -> HttpResponse:
    waiting = MediaRequest.objects.filter(status=RequestStatus.PENDING).count()
    return render(request, f"routing/{name}.html", {"tab": tab, "waiting": waiting, **context})


def posted(request: HttpRequest) -> Any:
    """Return the POST data, or None to leave a form unbound."""
    return request.POST if request.method == "POST" else None


def first_problem(form: BaseForm) -> str | None:
    """Return the form's first error, for a fragment that cannot show errors beside their fields."""
    return next((f"{field.label}: {field.errors[0]}" for field in form if field.errors), None)
