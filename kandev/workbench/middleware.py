from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.contrib.auth import middleware as auth
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.shortcuts import render
from django.utils import translation
from django.utils.deprecation import MiddlewareMixin
from django.utils.functional import SimpleLazyObject
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext as _
from django.utils.translation import trans_real

from kandev.core.errors import Forbidden, NotFound, Refusal
from kandev.core.outage_pages import from_script, outage_response
from kandev.core.outages import Outage, log_outage


class LoginRequiredMiddleware(auth.LoginRequiredMiddleware):
    def handle_no_permission(self, request: HttpRequest, view_func: Callable[..., Any]) -> Any:
        # A script would follow the redirect, and put the sign-in page where its fragment belongs.
        if from_script(request):
            return JsonResponse({"error": _("Sign in again."), "code": "UNAUTHORIZED"}, status=401)
        return super().handle_no_permission(request, view_func)


class LanguageMiddleware(MiddlewareMixin):
    """An account's own language wins over the browser's."""

    def __init__(self, get_response: Any) -> None:
        super().__init__(get_response)
        # Django has no Hong Kong catalog, so its own texts would be in English there.
        traditional = SimpleLazyObject(lambda: trans_real.translation("zh-hant"))
        trans_real.translation("zh-hk")._fallback = traditional  # type: ignore[attr-defined]

    def process_request(self, request: HttpRequest) -> None:
        if language := getattr(request.user, "language", ""):
            translation.activate(language)


class RefusalMiddleware(MiddlewareMixin):
    """Shows a Refusal that a page's view let through."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, Refusal):
            outage = log_outage(error)
            return outage_response(request, outage) if outage else None
        if isinstance(error, Outage):
            return outage_response(request, error)
        if from_script(request):
            return JsonResponse({"error": str(error.message), "code": error.code}, status=error.status)
        if isinstance(error, NotFound):
            return render(request, "404.html", status=404)
        back = request.headers.get("Referer", "")
        from_our_form = request.method == "POST" and url_has_allowed_host_and_scheme(back, request.get_host())
        if from_our_form and not isinstance(error, Forbidden):
            messages.error(request, str(error.message))
            return HttpResponseRedirect(back)
        return render(request, "403.html", {"exception": error.message}, status=error.status)
