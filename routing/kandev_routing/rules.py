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
from kandev_routing.models import Library, MediaRequest, Rule

WORD_CONDITIONS = {
    "genres": _("Genre: %s"),
    "certifications": _("Certification: %s"),
    "languages": _("Language: %s"),
    "requesters": _("Requester: %s"),
    "studios": _("Studio: %s"),
    "networks": _("Network: %s"),
}
# Each has a `_from` and a `_to`.
RANGE_CONDITIONS = {"year": _("Year: %s"), "runtime": _("Runtime: %s min")}
CONDITIONS = (
    *WORD_CONDITIONS,
    *(f"not_{name}" for name in WORD_CONDITIONS),
    *(f"{name}_{end}" for name in RANGE_CONDITIONS for end in ("from", "to")),
    "is_4k",
)


@dataclass(frozen=True)
class Suggestion:
    # A learned rule is unsaved, and has no id.
    rule: Rule
    why: str
    # An earlier rule could still match once a server has supplied the details.
    provisional: bool
    # The library has the title already. The rule then only names it.
    has_the_title: bool = False

    @property
    def may_be_adopted(self) -> bool:
        return not self.rule.pk and not takes_everything(self.rule)


@transaction.atomic
def save_rule(rule: Rule, *, position: int | None = None, **fields: Any) -> Rule:
    """Validate and save a rule. A new rule goes last unless `position` says otherwise."""
    for name, value in fields.items():
        setattr(rule, name, value)
    check_rule(rule)
    if not rule.pk:
        rule.position = Rule.objects.aggregate(last=Max("position", default=-1))["last"] + 1
    rule.save()
    if position is not None:
        move_rule(rule, position)
    announce(RULES_TOPIC)
    return rule


def check_rule(rule: Rule) -> None:
    if rule.year_from and rule.year_to and rule.year_from > rule.year_to:
        raise Invalid(_("The first year is after the last year."))
    if rule.runtime_from and rule.runtime_to and rule.runtime_from > rule.runtime_to:
        raise Invalid(_("The shortest runtime is longer than the longest."))


@transaction.atomic
def adopt_rule(library: Library, **conditions: Any) -> tuple[Rule, bool]:
    """Save a learned suggestion as a suggesting rule, unless an equal one exists. Also return whether it is new."""
    Library.objects.select_for_update().get(pk=library.pk)
    rule = Rule(library=library, **conditions)
    if takes_everything(rule):
        raise Invalid(_("This rule would take every request. If you want that, add it under Rules."))
    for other in library.rules.filter(is_active=True):
        if conditions_of(other) == conditions_of(rule):
            return other, False
    return save_rule(rule, name=describe(rule)[:100]), True


def takes_everything(rule: Rule) -> bool:
    """Check whether the rule matches nearly every request. "Not 4K" alone counts as no condition."""
    return conditions_of(rule) in ({}, {"is_4k": False})


def conditions_of(rule: Rule) -> dict[str, Any]:
    """Return the rule's conditions that are set."""
    return {name: value for name in CONDITIONS if (value := getattr(rule, name)) not in (None, [])}


@transaction.atomic
def move_rule(rule: Rule, position: int) -> None:
    """Move the rule to this position, counted from 0."""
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


def first_match(request: MediaRequest, rules: Iterable[Rule]) -> Suggestion | None:
    """Return the suggestion of the first rule that matches."""
    provisional = False
    for rule in rules:
        if rule.library.media_type != request.media_type:
            continue
        if (met := conditions_met(rule, request)) is not None:
            return Suggestion(rule, _joined(met), provisional)
        provisional |= request.details is None and _needs_details(rule, request)
    return None


def conditions_met(rule: Rule, request: MediaRequest) -> list[str] | None:
    """Describe how the request meets each condition, or return None if one is unmet. Unknown values meet none."""
    details = request.details or {}
    known = {
        "genres": details.get("genres", []),
        "certifications": [details.get("certification")],
        "languages": [details.get("language")],
        "requesters": [request.requester],
        "studios": [details.get("studio")],
        "networks": [details.get("network")],
    }
    met = []
    for name, label in WORD_CONDITIONS.items():
        values = [value for value in known[name] if value]
        if wanted := getattr(rule, name):
            if not (shared := _among(values, wanted)):
                return None
            met.append(label % ", ".join(shared))
        if unwanted := getattr(rule, f"not_{name}"):
            # An unrated film is not known to be other than R. A request without a requester is surely nobody's.
            if _among(values, unwanted) or not (values or name == "requesters"):
                return None
            met.append(label % _none_of(unwanted))
    numbers = {"year": request.year or details.get("year"), "runtime": details.get("runtime")}
    for name, label in RANGE_CONDITIONS.items():
        low, high, number = *_range(rule, name), numbers[name]
        if low or high:
            if not number or not (low or number) <= number <= (high or number):
                return None
            met.append(label % number)
    if rule.is_4k is not None:
        if rule.is_4k != request.is_4k:
            return None
        met.append(_resolution(rule))
    return met


def describe(rule: Rule) -> str:
    parts = []
    for name, label in WORD_CONDITIONS.items():
        if wanted := getattr(rule, name):
            parts.append(label % ", ".join(wanted))
        if unwanted := getattr(rule, f"not_{name}"):
            parts.append(label % _none_of(unwanted))
    for name, label in RANGE_CONDITIONS.items():
        low, high = _range(rule, name)
        if low or high:
            parts.append(label % f"{low or '…'}\N{EN DASH}{high or '…'}")
    if rule.is_4k is not None:
        parts.append(_resolution(rule))
    return _joined(parts)


def _among(values: list[str], listed: list[str]) -> list[str]:
    folded = {value.casefold() for value in listed}
    return [value for value in values if value.casefold() in folded]


def _none_of(values: list[str]) -> str:
    return _("not %s") % ", ".join(values)


def _range(rule: Rule, name: str) -> tuple[int | None, int | None]:
    return getattr(rule, f"{name}_from"), getattr(rule, f"{name}_to")


def _joined(conditions: list[str]) -> str:
    return " · ".join(conditions) or str(_("It takes every request."))


def _resolution(rule: Rule) -> str:
    return "4K" if rule.is_4k else str(_("Not 4K"))


def _needs_details(rule: Rule, request: MediaRequest) -> bool:
    own = {"requesters", "not_requesters", "is_4k", *(("year_from", "year_to") if request.year else ())}
    return bool(conditions_of(rule).keys() - own)
