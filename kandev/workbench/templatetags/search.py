"""Hits in conversations, for the list of sessions, which searches only their names."""

from typing import Any

from django import template
from django.http import HttpRequest

from kandev.core.accounts import signed_in
from kandev_search.results import Results

register = template.Library()

SHOWN = 20


@register.simple_tag
def conversation_hits(request: HttpRequest, typed: str) -> dict[str, Any]:
    found = Results(signed_in(request), typed)
    return {"hits": found.summary(SHOWN), "found": found}
