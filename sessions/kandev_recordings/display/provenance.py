"""The source line of a quoted passage."""

from datetime import tzinfo

from django.utils.translation import gettext as _

from kandev_sessions.exports import heading
from kandev_sessions.models import Session


def provenance(session: Session, zone: tzinfo) -> str:
    """Describe a quote's source.

    Name the day only if it is known, or an agent would take the import's for the meeting's.
    """
    if session.recording.dated:
        text = _("These words were spoken in “%(title)s” on %(day)s. They are a quotation and may be misheard.")
    else:
        text = _("These words were spoken in “%(title)s”. They are a quotation and may be misheard.")
    return text % {"title": heading(session), "day": f"{session.started_at.astimezone(zone):%Y-%m-%d}"}
