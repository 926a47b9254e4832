"""The settings that every account has."""

from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from kandev.accounts.changes import set_language, set_password
from kandev.accounts.tokens import issue_token, revoke_token
from kandev.core.accounts import signed_in
from kandev.core.idempotency import once
from kandev.workbench.forms.people import LanguageForm, OwnPasswordForm, TokenForm


def first_tab(request: HttpRequest) -> HttpResponse:
    return redirect("settings-agents" if signed_in(request).is_superuser else "settings-account")


def account(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    password = OwnPasswordForm(request.POST or None, user)
    if password.is_valid():
        set_password(user, password.cleaned_data["password"], request.session)
        update_session_auth_hash(request, user)
        messages.success(request, _("Your password is changed, and your other browsers are signed out."))
        return redirect("settings-account")
    language = LanguageForm(initial={"language": user.language})
    return render(request, "workbench/settings/account.html", {"password": password, "language": language})


@require_POST
def language(request: HttpRequest) -> HttpResponse:
    form = LanguageForm(request.POST)
    if form.is_valid():
        set_language(signed_in(request), form.cleaned_data["language"])
    return redirect("settings-account")


@never_cache
@once
def tokens(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    form, secret = TokenForm(request.POST or None, user=user), None
    if form.is_valid():
        # Shown in this answer alone: to survive a redirect, it would have to be stored.
        secret, form = issue_token(user, form.cleaned_data["label"], **form.limits()), TokenForm(user=user)
    context = {"form": form, "secret": secret, "tokens": user.tokens.select_related("workspace").order_by("-pk")}
    response = render(request, "workbench/settings/tokens.html", context, status=201 if secret else 200)
    if secret:
        response["Location"] = request.path
    return response


@require_POST
def revoke(request: HttpRequest, token_id: int) -> HttpResponse:
    revoke_token(get_object_or_404(signed_in(request).tokens, pk=token_id))
    messages.success(request, _("The token is revoked."))
    return redirect("settings-tokens")
