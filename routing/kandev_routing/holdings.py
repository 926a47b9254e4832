"""The loop that reads what each library holds, for suggestions to learn from. Any number may run."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Count, QuerySet
from django.utils import timezone

from kandev.core.database import in_database, in_thread
from kandev.core.wakeups import announce, listening
from kandev_routing.arr.client import Arr, ArrUnreachable
from kandev_routing.arr.wanted_seasons import holder_of
from kandev_routing.models import Holdings, Library, MediaRequest, RequestStatus, Server

HOLDINGS_TOPIC = "routing:holdings"
POLL_SECONDS = 60
FRESH_FOR = timedelta(days=1)
# Also the delay before a failed read is retried.
LEASE = timedelta(minutes=15)


async def keep_refreshing_holdings() -> None:
    with listening(HOLDINGS_TOPIC) as listener:
        while True:
            while server := await in_database(claim_server):
                await in_thread(refresh_holdings, server)
            await listener.wait(POLL_SECONDS)


def schedule_refresh(server: Server) -> None:
    Server.objects.filter(pk=server.pk).update(holdings_due_at=timezone.now())
    announce(HOLDINGS_TOPIC)


def media_types_with_a_choice() -> "QuerySet[Library, dict[str, str]]":
    """Select the media types with several libraries. With one library there is nothing to suggest."""
    counted = Library.objects.filter(is_active=True).order_by().values("media_type").annotate(count=Count("id"))
    return counted.filter(count__gt=1).values("media_type")  # type: ignore[return-value]


def claim_server() -> Server | None:
    now = timezone.now()
    due = Server.objects.filter(
        is_active=True, holdings_due_at__lte=now, libraries__media_type__in=media_types_with_a_choice()
    )
    while server := due.first():
        # Another runner may have taken it since the read.
        if _unchanged(server).update(holdings_due_at=now + LEASE):
            server.holdings_due_at = now + LEASE
            return server
    return None


def refresh_holdings(server: Server) -> None:
    arr, asked_at = Arr(server), timezone.now()
    try:
        titles = arr.all_titles()
    except ArrUnreachable:
        return
    libraries = list(server.libraries.all())
    held: dict[Library, dict[str, object]] = {library: {} for library in libraries}
    for title in titles:
        if (library := holder_of(title, libraries)) and (external_id := arr.external_id(title)):
            held[library][str(external_id)] = title.details | {"is_4k": title.is_4k}
    _update_holders(held, asked_at)
    with transaction.atomic():
        # A library may have been saved meanwhile, which asks for another reading, or deleted.
        if _unchanged(server).update(holdings_due_at=timezone.now() + FRESH_FOR):
            for library in server.libraries.select_for_update():
                Holdings(library=library, titles=held.get(library, {}), asked_at=asked_at).save()


def _update_holders(held: dict[Library, dict[str, object]], asked_at: datetime) -> None:
    """Save which of one server's libraries have the title of each request that waits, or may be restored."""
    own = {library.pk for library in held}

    def holders(request: MediaRequest) -> list[int]:
        here = [library.pk for library, titles in held.items() if str(request.id_in_holdings) in titles]
        return [pk for pk in request.held_by if pk not in own] + here

    requests = MediaRequest.objects.filter(media_type__in={library.media_type for library in held})
    # A lookup since the reading began knows better.
    requests = requests.exclude(status=RequestStatus.COMPLETED).exclude(looked_up_at__gt=asked_at).defer("payload")
    for pk in [one.pk for one in requests if one.id_in_holdings and set(holders(one)) != set(one.held_by)]:
        with transaction.atomic():
            # Read again under the lock, since another server's reading or a correction may have changed it.
            if request := requests.select_for_update().filter(pk=pk).first():
                request.held_by = holders(request)
                request.save(update_fields=["held_by"])


def _unchanged(server: Server) -> QuerySet[Server]:
    return Server.objects.filter(pk=server.pk, holdings_due_at=server.holdings_due_at)
