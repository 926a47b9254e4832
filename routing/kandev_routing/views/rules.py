from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import trigger_client_event

from kandev.core.accounts import admins_only
from kandev.core.errors import Invalid
from kandev.core.forms import refusals_on
from kandev.core.idempotency import once
from kandev_routing import previews, rules
from kandev_routing.forms.setup import RuleForm
from kandev_routing.models import Library, Rule
from kandev_routing.views.base import first_problem, operators_only, page, posted


@require_safe
@operators_only
def listing(request: HttpRequest) -> HttpResponse:
    return _listing(request)


def _listing(request: HttpRequest) -> HttpResponse:
    described = [(each, rules.describe(each)) for each in Rule.objects.select_related("library")]
    return page(request, "rules", tab="rules", rules=described, has_libraries=Library.objects.exists())


@admins_only
@once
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
def preview(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    """Try what the form holds on past requests, and save nothing."""
    form = RuleForm(request.POST, get_object_or_404(Rule, pk=pk) if pk else Rule())
    del form.fields["name"]
    found, problem = None, first_problem(form)
    if not problem:
        try:
            found = previews.preview_rule(form.instance)
        except Invalid as refusal:
            problem = str(refusal.message)
    return render(request, "routing/parts/preview.html", {"preview": found, "problem": problem, "rule": form.instance})


@require_POST
@admins_only
def move(request: HttpRequest, pk: int, position: int) -> HttpResponse:
    moved = get_object_or_404(Rule, pk=pk)
    rules.move_rule(moved, position)
    text = _("%(rule)s is now number %(number)d.") % {"rule": moved, "number": moved.position + 1}
    return trigger_client_event(_listing(request), "announce", {"text": text})


@require_POST
@admins_only
@once
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    rules.delete_rule(get_object_or_404(Rule, pk=pk))
    messages.success(request, _("The rule is deleted."))
    return redirect("routing-rules")
