"""Naming a recording's speakers, and opening it to other accounts."""

from collections.abc import Iterable

from django.contrib.auth import get_user_model
from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.errors import Conflict, Invalid, TooLarge
from kandev_recordings.access import speaker_of
from kandev_recordings.limits import MAX_SPEAKERS
from kandev_recordings.models import Audio
from kandev_sessions.access import locked_session
from kandev_sessions.models import MAX_SPEAKER_CHARS, Segment, Session, Share, Speaker, Track
from kandev_sessions.titles import checked, one_line

MAX_USERNAME_CHARS = 150


def check_speaker_count(count: int) -> None:
    if count > MAX_SPEAKERS:
        raise TooLarge(_("A recording may have at most %d speakers.") % MAX_SPEAKERS)


def clean_speaker_name(text: str) -> str:
    name = checked("display_name", one_line(text), MAX_SPEAKER_CHARS)
    if not name:
        raise Invalid("display_name: " + _("A speaker needs a name."))
    return name


def accounts_named(usernames: Iterable[str]) -> dict[str, User]:
    wanted = set(usernames)
    found = get_user_model().objects.in_bulk(wanted, field_name="username")
    if len(found) < len(wanted):
        raise Invalid("username: " + _("There is no account with that name."))
    return found


def change_speaker(session: Session, speaker_id: str, **changes: str | None) -> Track | Speaker:
    """Set `display_name`, `username` or both.

    A username shares this recording with that account, and None unlinks it.
    """
    with locked_session(session):
        speaker = speaker_of(session, speaker_id)
        if "display_name" in changes:
            speaker.display_name = clean_speaker_name(changes["display_name"] or "")
        if "username" in changes:
            name = changes["username"]
            speaker.account = accounts_named([name])[name] if name else None
        speaker.save(update_fields=["display_name", "account"])
    return speaker


def merge_speaker(session: Session, speaker_id: str, into: str) -> Track | Speaker:
    """Give a voice's words to another speaker. That one takes over its name and account, if it has none."""
    with locked_session(session):
        voice, other = speaker_of(session, speaker_id), speaker_of(session, into)
        if not isinstance(voice, Speaker) or voice == other:
            raise Invalid(_("Only a voice within a track can be merged, and only with another speaker."))
        if voice.account and other.account and voice.account != other.account:
            raise Conflict(_("These speakers are linked to different accounts. Remove one of the links first."))
        other.display_name, other.account = other.display_name or voice.display_name, other.account or voice.account
        other.save(update_fields=["display_name", "account"])
        Segment.objects.filter(track__session=session, speaker_id=speaker_id).update(speaker_id=into)
        Speaker.objects.filter(session=session, speaker_id=into).update(merged=True)
        Audio.objects.filter(track=voice.track_id).update(voices_alternative=None)
        voice.delete()
    return other


def share_with(session: Session, usernames: Iterable[str]) -> None:
    """Replace the accounts that this recording is shared with."""
    accounts = [account for account in accounts_named(usernames).values() if account.pk != session.maker_id]
    with locked_session(session):
        session.shares.exclude(user__in=accounts).delete()
        Share.objects.bulk_create((Share(session=session, user=one) for one in accounts), ignore_conflicts=True)


def change_shares(session: Session, add: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
    with locked_session(session):
        added = [checked("username", name.strip(), MAX_USERNAME_CHARS) for name in add]
        share_with(session, {*shared_with(session)} - {*remove} | {*added})


def shared_with(session: Session) -> list[str]:
    return sorted(session.shares.values_list("user__username", flat=True))
