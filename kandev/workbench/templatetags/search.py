"""Hits in conversations, for the list of sessions, which searches only their names."""

from django import template
from django.http import HttpRequest

from kandev.core.accounts import signed_in
from kandev_search.results import Hit, Results

register = template.Library()

SHOWN = 20


@register.simple_tag
def conversation_hits(request: HttpRequest, typed: str) -> list[Hit]:
    return Results(signed_in(request), typed).summary(SHOWN)
