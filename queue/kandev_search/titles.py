"""Finds tasks by their own words. Tasks are few, so these are read and need no index."""

from django.db.models import QuerySet

from kandev_search.terms import folded
from kandev_tasks.models import Task


def has_words(text: str, typed: str) -> bool:
    """Say whether each typed word is somewhere in the text, whatever its case and accents."""
    haystack = folded(text)
    return all(word in haystack for word in folded(typed).split())


def ids_with_words(tasks: QuerySet[Task], typed: str, *fields: str) -> list[str]:
    return [pk for pk, *texts in tasks.values_list("pk", *fields).iterator() if has_words("\n".join(texts), typed)]
