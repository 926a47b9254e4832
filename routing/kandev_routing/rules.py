"""Rules, and what they suggest. A suggestion is worked out when it is shown, so it follows every edit at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import Max, QuerySet
from django.utils.translation import gettext_lazy as _

from kandev.core.errors import Invalid
from kandev.core.wakeups import announce
from kandev_routing.intake import RULES_TOPIC
from kandev_routing.models import MediaRequest, Rule

WORD_CONDITIONS = {
    "genres": _("Genre: %s"),
    "certifications": _("Certification: %s"),
    "languages": _("Language: %s"),
    "requesters": _("Requester: %s"),
}


@dataclass(frozen=True)
class Suggestion:
    rule: Rule
    why: str
    # An earlier rule could still match once a server has supplied the details.
    provisional: bool


@transaction.atomic
def save_rule(rule: Rule, *, position: int | None = None, **fields: Any) -> Rule:
    """A new rule goes last unless `position` says otherwise."""
    for name, value in fields.items():
        setattr(rule, name, value)
    if rule.year_from and rule.year_to and rule.year_from > rule.year_to:
        raise Invalid(_("The first year is after the last year."))
    if not rule.pk:
        rule.position = Rule.objects.aggregate(last=Max("position", default=-1))["last"] + 1
    rule.save()
    if position is not None:
        move_rule(rule, position)
    announce(RULES_TOPIC)
    return rule


@transaction.atomic
def move_rule(rule: Rule, position: int) -> None:
    """To this place in the order, counted from 0."""
    locked = Rule.objects.select_for_update().order_by("id")
    rules = sorted((other for other in locked if other != rule), key=lambda other: other.position)
    rules.insert(min(position, len(rules)), rule)
    for place, each in enumerate(rules):
        each.position = place
    Rule.objects.bulk_update(rules, ["position"])


def delete_rule(rule: Rule) -> None:
    rule.delete()


def rules_in_force() -> QuerySet[Rule]:
    return Rule.objects.filter(is_active=True, library__is_active=True).select_related("library")


def suggest(request: MediaRequest, rules: Iterable[Rule]) -> Suggestion | None:
    """From the first rule that matches."""
    provisional = False
    for rule in rules:
        if rule.library.media_type != request.media_type:
            continue
        if (met := conditions_met(rule, request)) is not None:
            return Suggestion(rule, _joined(met), provisional)
        provisional |= request.details is None and _needs_details(rule, request)
    return None


def conditions_met(rule: Rule, request: MediaRequest) -> list[str] | None:
    """Each of the rule's conditions as the request meets it, or None if one is unmet. What is unknown meets none."""
    details = request.details or {}
    met = []
    known = {
        "genres": details.get("genres", []),
        "certifications": [details.get("certification")],
        "languages": [details.get("language")],
        "requesters": [request.requester],
    }
    for name, label in WORD_CONDITIONS.items():
        if wanted := getattr(rule, name):
            accepted = {value.casefold() for value in wanted}
            if not (shared := [value for value in known[name] if value and value.casefold() in accepted]):
                return None
            met.append(label % ", ".join(shared))
    if rule.year_from or rule.year_to:
        year = request.year or details.get("year")
        if not year or not (rule.year_from or year) <= year <= (rule.year_to or year):
            return None
        met.append(_("Year: %s") % year)
    if rule.is_4k is not None:
        if rule.is_4k != request.is_4k:
            return None
        met.append(_resolution(rule))
    return met


def describe(rule: Rule) -> str:
    parts = [label % ", ".join(wanted) for name, label in WORD_CONDITIONS.items() if (wanted := getattr(rule, name))]
    if rule.year_from or rule.year_to:
        parts.append(_("Year: %s") % f"{rule.year_from or '…'}\N{EN DASH}{rule.year_to or '…'}")
    if rule.is_4k is not None:
        parts.append(_resolution(rule))
    return _joined(parts)


def _joined(conditions: list[str]) -> str:
    return " · ".join(conditions) or str(_("It takes every request."))


def _resolution(rule: Rule) -> str:
    return "4K" if rule.is_4k else str(_("Not 4K"))


def _needs_details(rule: Rule, request: MediaRequest) -> bool:
    lacks_year = (rule.year_from or rule.year_to) and not request.year
    return bool(rule.genres or rule.certifications or rule.languages or lacks_year)
