from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import trigger_client_event

from kandev.core.accounts import admins_only
from kandev.core.forms import refusals_on
from kandev_routing import rules
from kandev_routing.forms.setup import RuleForm
from kandev_routing.models import Library, Rule
from kandev_routing.views.base import operators_only, page, posted


@require_safe
@operators_only
def listing(request: HttpRequest) -> HttpResponse:
    return _listing(request)


def _listing(request: HttpRequest) -> HttpResponse:
    described = [(each, rules.describe(each)) for each in Rule.objects.select_related("library")]
    return page(request, "rules", tab="rules", rules=described, has_libraries=Library.objects.exists())


@admins_only
def rule(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    saved = get_object_or_404(Rule, pk=pk) if pk else Rule()
    form = RuleForm(posted(request), saved)
    if form.is_valid():
        with refusals_on(form):
            rules.save_rule(saved, **form.cleaned_data)
            messages.success(request, _("%s is saved.") % saved)
            return redirect("routing-rules")
    return page(request, "rule", tab="rules", form=form, saved=saved)


@require_POST
@admins_only
def move(request: HttpRequest, pk: int, position: int) -> HttpResponse:
    moved = get_object_or_404(Rule, pk=pk)
    rules.move_rule(moved, position)
    text = _("%(rule)s is now number %(number)d.") % {"rule": moved, "number": moved.position + 1}
    return trigger_client_event(_listing(request), "announce", {"text": text})


@require_POST
@admins_only
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    rules.delete_rule(get_object_or_404(Rule, pk=pk))
    messages.success(request, _("The rule is deleted."))
    return redirect("routing-rules")
