"""A session's title and description, which all its participants share."""

import re

from django.utils.translation import gettext as _

from kandev.core.errors import Invalid
from kandev.core.stale_edits import check_unchanged
from kandev.core.terminal import CODE
from kandev_sessions.access import locked_session, same_incarnation
from kandev_sessions.identity import SessionNotFound
from kandev_sessions.models import MAX_DESCRIPTION_CHARS, MAX_TITLE_CHARS, Session

# Control characters but LF, halves of surrogate pairs, and the overrides that make text read as something else.
HIDDEN = re.compile("[\0-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
# Python also counts the four separator controls as whitespace. Unicode does not.
WHITESPACE = re.compile(r"[^\S\x1c-\x1f]+")


def one_line(text: str) -> str:
    return WHITESPACE.sub(" ", text).strip(" ")


def checked(field: str, text: str, limit: int) -> str:
    if len(text) > limit:
        raise Invalid(f"{field}: " + _("At most %d characters are allowed.") % limit)
    if HIDDEN.search(text):
        raise Invalid(f"{field}: " + _("Control characters are not allowed."))
    return text


def label(text: str, limit: int) -> str:
    """Clean and shorten a name taken from a file. Nobody typed it, so it is never refused."""
    return one_line(HIDDEN.sub(" ", CODE.sub("", text)))[:limit].rstrip()


def clean_title(text: str | None) -> str:
    return checked("title", one_line(text or ""), MAX_TITLE_CHARS)


def clean_description(text: str | None) -> str:
    lines = re.sub("\r\n?", "\n", text or "")
    return checked("description", lines.strip("".join(set(WHITESPACE.findall(lines)))), MAX_DESCRIPTION_CHARS)


def rename(session: Session, title: str | None = None, description: str | None = None) -> None:
    """Replace the title and the description, or neither if one is invalid."""
    title, description = clean_title(title), clean_description(description)
    if not Session.objects.filter(**same_incarnation(session)).update(title=title, description=description):
        raise SessionNotFound
    session.title, session.description = title, description


def change_name(session: Session, **changes: str | None) -> Session:
    """Update `title`, `description` or both. Refuse if a given `previous_` value is no longer the stored one."""
    with locked_session(session) as held:
        for field, clean in {"title": clean_title, "description": clean_description}.items():
            if field in changes:
                wanted = clean(changes[field])
                check_unchanged(getattr(held, field), changes.get(f"previous_{field}"), wanted)
                setattr(held, field, wanted)
        held.save(update_fields=["title", "description"])
    return held
