"""Who may change a recording. Who may open one is `kandev_sessions.access`."""

from django.utils.translation import gettext as _

from kandev.core.accounts import User
from kandev.core.errors import Conflict, Forbidden, NotFound
from kandev_sessions.access import session_for
from kandev_sessions.models import Session, Speaker, Track


def recording_for(user: User, session_id: str) -> Session:
    session = session_for(user, session_id)
    if not session.is_recording:
        raise Conflict(_("This is an agent's session, not a recording."))
    return session


def own_recording(user: User, session_id: str) -> Session:
    session = recording_for(user, session_id)
    if session.maker_id != user.pk:
        raise Forbidden(_("Only the person who made this recording can do this."))
    return session


def track_of(session: Session, speaker_id: str) -> Track:
    track = session.tracks.select_related("account", "tie__user").filter(speaker_id=speaker_id).first()
    if track is None:
        raise NotFound(_("This recording has no such speaker."))
    return track


def speaker_of(session: Session, speaker_id: str) -> Track | Speaker:
    return session.speakers.select_related("account").filter(speaker_id=speaker_id).first() or track_of(
        session, speaker_id
    )


def may_erase(user: User, session: Session, track: Track) -> bool:
    """Allow the maker and anyone heard in the track to erase it, since one voice cannot be cut out of it."""
    return session.maker_id == user.pk or user in [track.linked_account, *(one.account for one in track.speakers.all())]
