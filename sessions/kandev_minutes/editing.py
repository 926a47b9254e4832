"""People's changes to the minutes."""

from django.utils.translation import gettext as _

from kandev.core.editing import check_unchanged
from kandev.core.errors import Conflict, Invalid, NotFound, TooLarge
from kandev_minutes.models import MAX_ITEM_CHARS, MAX_ITEMS, Item, Minutes
from kandev_sessions.access import holding
from kandev_sessions.models import Session
from kandev_sessions.naming import checked, one_line


def item_of(session: Session, item_id: int) -> Item:
    item = Item.objects.filter(minutes=session.pk, pk=item_id).first()
    if item is None:
        raise NotFound(_("This point is no longer in the minutes."))
    return item


def add_item(session: Session, kind: str, text: str) -> Item:
    with holding(session):
        minutes = _editable(session)
        if minutes.items.count() >= MAX_ITEMS:
            raise TooLarge(_("Minutes may have at most %d points.") % MAX_ITEMS)
        return minutes.items.create(kind=kind, text=_clean(text), edited=True)


def change_item(session: Session, item_id: int, text: str | None = None, previous_text: str | None = None) -> Item:
    with holding(session):
        _editable(session)
        item = item_of(session, item_id)
        if text is not None and (text := _clean(text)) != item.text:
            check_unchanged(item.text, previous_text, text)
            item.text, item.edited = text, True
            item.save(update_fields=["text", "edited"])
    return item


def remove_item(session: Session, item_id: int) -> None:
    with holding(session):
        _editable(session).items.filter(pk=item_id).delete()


def delete_minutes(session: Session) -> None:
    with holding(session):
        Minutes.objects.filter(session=session).delete()


def _editable(session: Session) -> Minutes:
    minutes = Minutes.objects.filter(session=session).exclude(written_at=None).first()
    if minutes is None:
        raise NotFound(_("This recording has no minutes."))
    if minutes.due_at:
        raise Conflict(_("The minutes are being written again, which would discard this change."))
    return minutes


def _clean(text: str) -> str:
    if not (cleaned := checked("text", one_line(text), MAX_ITEM_CHARS)):
        raise Invalid("text: " + _("A point cannot be blank."))
    return cleaned
