"""Tags are private: nobody reads or searches another person's."""

import unicodedata
from collections.abc import Iterable

from django.db.models import Count
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.errors import Invalid
from kandev_sessions.access import locked_session
from kandev_sessions.models import MAX_TAG_CHARS, Session, Tag
from kandev_sessions.titles import checked, one_line

MAX_TAGS = 20


def clean_tag(text: str) -> str:
    tag = checked("tags", unicodedata.normalize("NFC", one_line(text).lower()), MAX_TAG_CHARS)
    if not tag:
        raise Invalid("tags: " + _("A tag cannot be blank."))
    return tag


def clean_tags(texts: Iterable[str]) -> list[str]:
    tags = sorted({clean_tag(text) for text in texts})
    if len(tags) > MAX_TAGS:
        raise Invalid("tags: " + _("At most %d tags are allowed.") % MAX_TAGS)
    return tags


def replace_tags(session: Session, owner: User, texts: Iterable[str]) -> list[str]:
    tags = clean_tags(texts)
    # Two replacements at once would otherwise leave the union of both.
    with locked_session(session):
        Tag.objects.filter(session=session, owner=owner).delete()
        Tag.objects.bulk_create(Tag(session=session, owner=owner, text=text) for text in tags)
    return tags


def change_tags(session: Session, owner: User, add: Iterable[str] = (), remove: Iterable[str] = ()) -> list[str]:
    with locked_session(session):
        kept = set(tags_on(session, owner)) - set(map(clean_tag, remove))
        return replace_tags(session, owner, [*kept, *add])


def tags_on(session: Session, owner: User) -> list[str]:
    return sorted(session.tags.filter(owner=owner).values_list("text", flat=True))


def tag_counts(owner: User) -> list[tuple[str, int]]:
    """List each of this person's tags, with the number of sessions they can still open that carry it."""
    tags = Tag.objects.filter(owner=owner, session__in=Session.objects.visible_to(owner))
    return sorted(tags.values_list("text").annotate(Count("pk")))
