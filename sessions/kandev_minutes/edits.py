"""People's changes to the minutes."""

from django.utils.translation import gettext as _

from kandev.core.errors import Invalid, NotFound, TooLarge
from kandev.core.idempotency import create_once
from kandev.core.stale_edits import check_unchanged, check_version
from kandev_minutes.display import reading_of
from kandev_minutes.models import MAX_ITEM_CHARS, MAX_ITEMS, Item, Minutes
from kandev_sessions.access import locked_session
from kandev_sessions.models import Session
from kandev_sessions.titles import checked, one_line


def item_of(session: Session, item_id: int) -> Item:
    item = Item.objects.filter(minutes=session.pk, pk=item_id).first()
    if item is None:
        raise NotFound(_("This point is no longer in the minutes."))
    return item


def add_item(session: Session, kind: str, text: str, request_id: str = "") -> Item:
    """Add a point. A repeat of the same one under the same `request_id` gets the first."""
    text = _clean(text)

    def add() -> str:
        minutes = _finished_minutes(session)
        if minutes.items.count() >= MAX_ITEMS:
            raise TooLarge(_("Minutes may have at most %d points.") % MAX_ITEMS)
        return str(minutes.items.create(kind=kind, text=text, edited=True).pk)

    with locked_session(session):
        item_id = create_once(f"point {session.pk} {request_id} {kind} {text}", add)[0] if request_id else add()
        return item_of(session, int(item_id))


def change_item(session: Session, item_id: int, text: str | None = None, previous_text: str | None = None) -> Item:
    with locked_session(session):
        item = item_of(session, item_id)
        if text is not None and (text := _clean(text)) != item.text:
            check_unchanged(item.text, previous_text, text)
            if not item.edited:
                item.original = item.text
            item.text, item.edited = text, True
            item.save(update_fields=["text", "edited", "original"])
    return item


def remove_item(session: Session, item_id: int, if_version: str | None = None) -> None:
    with locked_session(session):
        item = _finished_minutes(session).items.filter(pk=item_id).first()
        # If the minutes were written again, the same point now has another id.
        check_version(item.version if item else "", if_version)
        if item:
            item.delete()


def delete_minutes(session: Session, if_version: str | None = None) -> None:
    with locked_session(session):
        check_version(reading_of(session).version, if_version)
        Minutes.objects.filter(session=session).delete()


def _finished_minutes(session: Session) -> Minutes:
    minutes = Minutes.objects.filter(session=session).exclude(written_at=None).first()
    if minutes is None:
        raise NotFound(_("This recording has no minutes."))
    return minutes


def _clean(text: str) -> str:
    if not (cleaned := checked("text", one_line(text), MAX_ITEM_CHARS)):
        raise Invalid("text: " + _("A point cannot be blank."))
    return cleaned
