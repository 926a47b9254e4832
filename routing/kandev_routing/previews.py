"""What a rule would have made of past requests. It saves nothing and asks no server."""

from dataclasses import dataclass

from kandev_routing.models import Classification, Holdings, Rule
from kandev_routing.rules import check_rule, conditions_met, first_match, rules_in_force

LOOKED_AT = 1000
SHOWN = 20


@dataclass(frozen=True)
class Preview:
    total: int
    # Of those: the ones whose details were never looked up, and the ones that meet the conditions.
    without_details: int
    matched: int
    # Of those that match: the ones that an earlier rule would take, and of the rest, those that went to its library.
    taken_earlier: int
    agreed: int
    # Some of the rest, with those that went elsewhere first.
    examples: list[Classification]

    @property
    def elsewhere(self) -> int:
        return self.matched - self.taken_earlier - self.agreed


def preview_rule(rule: Rule) -> Preview:
    """Try a rule on past requests. An unsaved rule counts as the last in order."""
    check_rule(rule)
    media_type = rule.library.media_type
    history = Classification.objects.filter(request__media_type=media_type).filed()
    recent = list(history.select_related("request").defer("metadata", "request__payload")[:LOOKED_AT])
    _fill_in_details(recent, media_type)
    earlier = [each for each in rules_in_force() if not rule.pk or (each.position < rule.position and each != rule)]
    matching = [past for past in recent if conditions_met(rule, past.request) is not None]
    own = [past for past in matching if not first_match(past.request, earlier)]
    return Preview(
        total=len(recent),
        without_details=sum(not past.request.details for past in recent),
        matched=len(matching),
        taken_earlier=len(matching) - len(own),
        agreed=sum(past.library_id == rule.library_id for past in own),
        examples=sorted(own, key=lambda past: past.library_id == rule.library_id)[:SHOWN],
    )


def _fill_in_details(history: list[Classification], media_type: str) -> None:
    """Fill in details from the servers' cached lists, since a request may have been routed before its lookup."""
    held = Holdings.objects.filter(library__media_type=media_type).values_list("titles", flat=True)
    known = {key: details for titles in held for key, details in titles.items()}
    for past in history:
        past.request.details = known.get(str(past.external_id), past.request.details)
