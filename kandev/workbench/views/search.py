"""The palette's options, and the page of all hits."""

from django import forms
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache

from kandev.core.accounts import signed_in
from kandev.core.errors import Invalid
from kandev.workbench.palette import find_commands, find_tasks
from kandev_search.indexer import is_catching_up
from kandev_search.results import MAX_QUERY, Results

PAGE_SIZE = 30
SHOWN_PATHS, SHOWN_MESSAGES = 4, 8


class SearchForm(forms.Form):
    q = forms.CharField(required=False, max_length=MAX_QUERY)
    page = forms.IntegerField(required=False, min_value=1, max_value=10**6)
    workspace = forms.CharField(required=False, max_length=64)


def asked_in(request: HttpRequest) -> SearchForm:
    form = SearchForm(request.GET)
    for name, errors in form.errors.items():
        raise Invalid(f"{name}: {errors[0]}")
    return form


@never_cache
def options(request: HttpRequest) -> HttpResponse:
    user, asked = signed_in(request), asked_in(request).cleaned_data
    found = Results(user, asked["q"])
    context = {
        "q": asked["q"],
        "tasks": find_tasks(user, asked["q"]),
        "commands": find_commands(request, asked["q"], asked["workspace"]),
        "paths": found.paths(found.path_ids[:SHOWN_PATHS]),
        "said": found.summary(SHOWN_MESSAGES),
        "found": found,
        "is_catching_up": asked["q"] and not found and is_catching_up(user),
    }
    return render(request, "workbench/search/options.html", context)


@never_cache
def page(request: HttpRequest) -> HttpResponse:
    user, asked = signed_in(request), asked_in(request).cleaned_data
    number = asked["page"] or 1
    found = Results(user, asked["q"], start=(number - 1) * PAGE_SIZE)
    hits = Paginator(found, PAGE_SIZE).get_page(number)
    context = {"q": asked["q"], "found": found, "page": hits, "is_catching_up": is_catching_up(user)}
    return render(request, "workbench/search/page.html", context)
