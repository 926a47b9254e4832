"""Which library already has a request's title. A server keeps a title in one folder, so that beats any suggestion."""

import re
from collections import defaultdict
from datetime import datetime
from functools import cached_property
from typing import Any

from django.db.models import Count, F, Q

from kandev_routing.arr.client import Arr, ArrUnreachable
from kandev_routing.arr.wanted_seasons import holder_of
from kandev_routing.models import Classification, Holdings, Library, MediaRequest, RequestStatus, Rule
from kandev_routing.reasons import IN_THE_LIBRARY
from kandev_routing.servers import servers_in_use

NAMED_FOR_4K = re.compile(r"(?<![a-z\d])(4k|uhd|2160p?)(?![a-z\d])", re.IGNORECASE)


def fetch_holders(media_type: str, external_id: int) -> list[int]:
    """Ask each server which of its libraries has the title. For one that is down, its last list answers."""
    holders: list[int] = []
    for server in servers_in_use(media_type):
        libraries = list(server.libraries.all())
        try:
            title = Arr(server).find(external_id) if libraries else None
        except ArrUnreachable:
            lists = Holdings.objects.filter(library__server=server)
            holders += [each.library_id for each in lists if str(external_id) in each.titles]
        else:
            holders += [holder.pk] if title and (holder := holder_of(title, libraries)) else []
    return holders


class TitleLocations:
    """Finds the library that has a title, and caches its reads. Make one for each page or response."""

    def library_for(self, request: MediaRequest, suggested: Library | None) -> Library | None:
        """Return the library that has the title or is being sent it, unless that is a copy in another resolution."""
        filings = [each for key in _ids_of(request) for each in self._filings[key]]
        newer = [each.library_id for each in filings if self._is_current(each, request)]
        holders = [self._libraries[pk] for pk in (*newer, *request.held_by) if pk in self._libraries]
        if suggested in holders:
            return suggested
        in_the_way = [each for each in holders if suggested and each.server_id == suggested.server_id]
        return next(iter(in_the_way or [each for each in holders if self._is_for_4k(each) == request.is_4k]), None)

    def _is_current(self, filing: Classification, request: MediaRequest) -> bool:
        """Check that a routing is newer than the request and the library's last reading, as titles get moved."""
        read_at = self._readings.get(filing.library_id) if request.id_in_holdings else None
        return not filing.settled_at or filing.settled_at >= max(request.created_at, read_at or request.created_at)

    @cached_property
    def _readings(self) -> dict[int | None, datetime | None]:
        return dict(Holdings.objects.values_list("library_id", "asked_at"))

    def _is_for_4k(self, library: Library) -> bool:
        return library.pk in self._given_4k or bool(NAMED_FOR_4K.search(f"{library.name} {library.root_folder_path}"))

    @cached_property
    def _libraries(self) -> dict[int | None, Library]:
        return {each.pk: each for each in Library.objects.filter(is_active=True, server__is_active=True)}

    @cached_property
    def _given_4k(self) -> set[int]:
        """Find the libraries that get 4K requests, by a rule or by most choices."""
        votes = Classification.objects.order_by().values("library_id")
        votes = votes.annotate(total=Count("id"), in_4k=Count("id", filter=Q(request__is_4k=True)))
        chosen = votes.filter(total__lt=2 * F("in_4k")).values_list("library_id", flat=True)
        return {*chosen, *Rule.objects.filter(is_4k=True).values_list("library_id", flat=True)}

    @cached_property
    def _filings(self) -> dict[tuple[Any, ...], list[Classification]]:
        """Index the routings of pending titles by each of their ids, newest first."""
        waiting = MediaRequest.objects.filter(status=RequestStatus.PENDING)
        same = Q(request__tmdb_id__in=waiting.values("tmdb_id")) | Q(request__tvdb_id__in=waiting.values("tvdb_id"))
        routings = Classification.objects.filter(same).with_latest_reason()
        found = defaultdict(list)
        for past in routings.select_related("request"):
            if past.under_way or past.latest_reason in IN_THE_LIBRARY:
                for key in _ids_of(past.request):
                    found[key].append(past)
        return found


def _ids_of(request: MediaRequest) -> list[tuple[Any, ...]]:
    return [(request.media_type, name, value) for name in ("tmdb_id", "tvdb_id") if (value := getattr(request, name))]
