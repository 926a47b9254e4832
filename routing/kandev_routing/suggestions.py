"""What is suggested for a request: where its title is, a rule, or where titles like it went. Only a rule routes."""

from collections import Counter
from functools import cached_property, lru_cache
from typing import Any

from django.db.models import Count, Max
from django.utils.translation import gettext as _

from kandev_routing.models import Classification, Holdings, Library, MediaRequest, Observation, RequestStatus, Rule
from kandev_routing.patterns import Pattern, Precedents, Traits, traits_of
from kandev_routing.rules import Suggestion, conditions_of, describe, first_match, rules_in_force
from kandev_routing.title_locations import TitleLocations


class Adviser:
    """Suggests libraries, and caches its reads. Make one for each page or response."""

    def __init__(self) -> None:
        self._rules = list(rules_in_force())
        self._locations = TitleLocations()

    def suggest(self, request: MediaRequest) -> Suggestion | None:
        if request.status != RequestStatus.PENDING:
            return None
        found = first_match(request, self._rules) or self._learned(request)
        holder = self._locations.library_for(request, found.rule.library if found else None)
        if not holder or (found and found.rule.pk and found.rule.library == holder):
            return found
        why = _("The title is already in %s.") % holder
        return Suggestion(Rule(library=holder), why, provisional=False, has_the_title=True)

    @cached_property
    def _libraries(self) -> list[Library]:
        return list(Library.objects.all())

    @cached_property
    def _version(self) -> tuple[Any, ...]:
        return (
            *Classification.objects.aggregate(Count("id"), Max("recorded_at"), Max("settled_at")).values(),
            *Observation.objects.aggregate(Count("id"), Max("observed_at")).values(),
            *Holdings.objects.aggregate(Count("pk"), Max("read_at")).values(),
            *(library.pk for library in self._libraries),
        )

    def _learned(self, request: MediaRequest) -> Suggestion | None:
        choices = {
            each.pk: each for each in self._libraries if each.is_active and each.media_type == request.media_type
        }
        # A suggestion shown before the lookup could change just as somebody accepts it.
        awaits_lookup = request.details is None and request.has_id and any(each.server_id for each in choices.values())
        if len(choices) < 2 or awaits_lookup:
            return None
        precedents = _precedents(request.media_type, self._version)
        pattern = precedents[request.is_4k].pattern_for(_traits(request.details, request.year, request.requester))
        if not pattern or pattern.library_id not in choices:
            return None
        rule = _as_rule(pattern, choices[pattern.library_id])
        if precedents[True]:
            rule.is_4k = request.is_4k
        counts = {"agreeing": pattern.agreeing, "total": pattern.total, "library": rule.library}
        why = _("%(agreeing)d of %(total)d titles like this went to %(library)s.") % counts
        return Suggestion(rule, f"{why} {describe(rule)}" if conditions_of(rule) else why, provisional=False)


def _as_rule(pattern: Pattern, library: Library) -> Rule:
    """Build an unsaved rule from a pattern."""
    rule = Rule(library=library)
    for condition in pattern.conditions:
        # Of two ends of a range on the same side, the later is the narrower.
        before = getattr(rule, condition.field)
        setattr(rule, condition.field, [*before, condition.value] if isinstance(before, list) else condition.value)
    return rule


@lru_cache(maxsize=2)
def _precedents(media_type: str, version: object) -> dict[bool, Precedents]:
    """Build separate trees for 4K titles, which go elsewhere, and the rest. `version` is only the cache's key."""
    held = list(Holdings.objects.filter(library__media_type=media_type).select_related("library"))
    chosen = list(
        Classification.objects.filter(library__media_type=media_type)
        .filed()
        .order_by("id")
        .values_list(
            *("id", "library_id", "server_id", "external_id"),
            *("request__is_4k", "request__details", "request__year", "request__requester"),
        )
    )
    # Sonarr's list does not say what is 4K, so most of a library's requests decide for all of its titles.
    votes = Counter((library_id, is_4k) for _pk, library_id, _server, _id, is_4k, *_rest in chosen)
    # One entry for each title on each server, however many of its seasons were requested.
    titles: dict[object, tuple[bool, int, dict[str, Any] | None, int | None, str]] = {}
    for holdings in held:
        library = holdings.library
        for_4k = votes[library.pk, True] > votes[library.pk, False]
        for key, details in holdings.titles.items():
            titles[library.server_id, int(key)] = (for_4k or details["is_4k"], library.pk, details, None, "")
    for pk, library_id, server_id, external_id, is_4k, details, year, requester in chosen:
        place = (server_id, external_id) if external_id else pk
        known = titles[place][2] if place in titles else details
        titles[place] = (is_4k, library_id, known or details, year, requester)
    return {
        wanted: Precedents(
            (library_id, _traits(*facts)) for is_4k, library_id, *facts in titles.values() if is_4k == wanted
        )
        for wanted in (False, True)
    }


def _traits(details: Any, year: Any, requester: Any) -> Traits:
    return traits_of((details or {}) | ({"year": year} if year else {}), requester)
