"""The outcomes of a routing. Users see only these texts, never a server's own words."""

from django.db import models
from django.utils.translation import gettext_lazy as _


class Reason(models.TextChoices):
    PENDING = (
        "manual_routing_pending",
        _("The choice is saved, but no outcome is recorded. Use Check to see whether the title arrived."),
    )
    ROUTED = "routed", _("The title was added, and the server lists it in the library's folder.")
    ALREADY_IN_ARR = "already_in_arr", _("The server already lists the title in the library's folder.")
    MONITORED = "monitored", _("The server had the title, and now monitors what was requested.")
    NO_MAPPING = (
        "no_mapping",
        _("This library has no server, so nothing was sent. Give it a server, then use Reprocess."),
    )
    MISSING_ARR_ID = (
        "missing_arr_id",
        _("Radarr needs a TMDB id, and none is known for this movie. Use Reprocess and enter it."),
    )
    CONFIG_MISSING_OR_INACTIVE = (
        "config_missing_or_inactive",
        _("The server or library is switched off in Kandev or was deleted. Fix that under Set-up, then use Reprocess."),
    )
    MISSING_TVDB_ID = (
        "missing_tvdb_id",
        _("Sonarr needs a TVDB id, and none is known for this series. Use Reprocess and enter it."),
    )
    LOOKUP_NO_SERIES = (
        "lookup_no_series",
        _("Sonarr knows no series with this TVDB id. Use Reprocess and correct it."),
    )
    ARR_UNREACHABLE = (
        "arr_unreachable",
        _(
            "The server gave no usable answer. Make sure that it is running and that its address includes any URL "
            "base, then use Check to see whether the title is there."
        ),
    )
    ARR_UNAUTHORIZED = (
        "arr_unauthorized",
        _("The server refused the API key. Correct it under Set-up, then use Reprocess."),
    )
    WRONG_FOLDER = (
        "wrong_folder",
        _("The server has the title in another folder, and Kandev moved nothing. Move it yourself, then use Check."),
    )
    NOT_MONITORED = (
        "not_monitored",
        _("The server has the title but does not monitor it, so it will not be fetched. Use Monitor."),
    )
    LEFT_UNMONITORED = (
        "left_unmonitored",
        _("The title is in the library, which monitors nothing, so it will not be fetched. Use Monitor to fetch it."),
    )
    SEASONS_NOT_MONITORED = (
        "seasons_not_monitored",
        _("Sonarr has the series but does not monitor all of the requested seasons. Use Monitor."),
    )
    SEASON_NOT_LISTED = (
        "season_not_listed",
        _(
            "Sonarr does not list a requested season. If it is not out yet, use Check later. If Sonarr numbers the "
            "seasons in another way, use Reprocess and correct them."
        ),
    )
    MONITOR_REFUSED = (
        "monitor_refused",
        _("The server did not turn monitoring on. Its log says why. Fix the cause, then use Monitor."),
    )
    SEARCH_NOT_STARTED = (
        "search_not_started",
        _("Monitoring is on, but the server did not confirm the search. Start one there, then use Check."),
    )
    STILL_WORKING = (
        "still_working",
        _(
            "The server has not answered yet, and does not show the change. It may still be working, so send nothing "
            "again. Use Check in a few minutes."
        ),
    )
    ARR_ADD_FAILED = (
        "arr_add_failed",
        _(
            "The server refused the title or does not list it. Its log says why; another title may own the folder. "
            "Fix the cause, then use Reprocess."
        ),
    )
    UNEXPECTED_ERROR = (
        "unexpected_error",
        _("Kandev could not confirm the outcome. Use Check to see whether the title arrived."),
    )
    # Only a check says this.
    NOT_IN_ARR = "not_in_arr", _("The server does not have the title. Use Reprocess to route it again.")


class LookupProblem(models.TextChoices):
    """Why a waiting request has no details."""

    UNREACHABLE = (
        Reason.ARR_UNREACHABLE.value,
        _("The title could not be looked up, since no server gave a usable answer. Kandev keeps trying."),
    )
    UNAUTHORIZED = (
        Reason.ARR_UNAUTHORIZED.value,
        _("The title could not be looked up, since the server refused the API key. Correct it under Set-up."),
    )
    NO_SERVER = "no_server", _("The title could not be looked up, since no server is in use. Turn one on under Set-up.")
    UNKNOWN_TITLE = "unknown_title", _("The server knows no title with these ids.")


class State(models.TextChoices):
    ROUTED = "routed", _("Routed")
    FAILED = "failed", _("Failed")
    UNCONFIRMED = "unconfirmed", _("Unconfirmed")


ARRIVED = (Reason.ROUTED, Reason.ALREADY_IN_ARR, Reason.MONITORED)
UNCONFIRMED = (Reason.PENDING, Reason.UNEXPECTED_ERROR, Reason.STILL_WORKING)
NOT_ATTEMPTED = (Reason.NO_MAPPING, Reason.MISSING_ARR_ID, Reason.CONFIG_MISSING_OR_INACTIVE)
# What Monitor can fix.
UNMONITORED = (Reason.NOT_MONITORED, Reason.SEASONS_NOT_MONITORED, Reason.MONITOR_REFUSED)
# Nothing will be fetched, as the library is set up. That needs nobody's attention.
AS_SET_UP = (Reason.NO_MAPPING, Reason.LEFT_UNMONITORED)
# The server has the title in the library's folder, whether or not it will fetch it.
IN_THE_LIBRARY = (*ARRIVED, *UNMONITORED, Reason.LEFT_UNMONITORED, Reason.SEASON_NOT_LISTED, Reason.SEARCH_NOT_STARTED)
# What a check or Monitor says when it really saw the server's list.
CONCLUSIVE = (*IN_THE_LIBRARY, Reason.WRONG_FOLDER, Reason.NOT_IN_ARR)


def state_of(reason: str) -> State:
    if reason in ARRIVED:
        return State.ROUTED
    return State.UNCONFIRMED if reason in UNCONFIRMED else State.FAILED


def explain(reason: str, found_in: object | None) -> str:
    """Give the reason's text, which names the library that turned out to have the title."""
    if reason == Reason.WRONG_FOLDER and found_in:
        return str(_("The title is already in %s, and Kandev moved nothing.") % found_in)
    return str(Reason(reason).label)


def message_for(reason: str, title: object, library: str) -> str:
    """Build the sentence that says separately whether the choice was saved and whether it was routed."""
    texts = {
        State.ROUTED: _("%(title)s: saved and routed to %(library)s."),
        State.FAILED: _("%(title)s: saved to %(library)s, but routing failed."),
        State.UNCONFIRMED: _("%(title)s: saved to %(library)s, but routing is unconfirmed."),
    }
    as_set_up: dict[str, object] = {
        Reason.NO_MAPPING: _("%(title)s: saved to %(library)s, which sends nothing."),
        Reason.LEFT_UNMONITORED: _("%(title)s: saved to %(library)s, which does not monitor it."),
    }
    text = str(as_set_up.get(reason) or texts[state_of(reason)])
    return text % {"title": title, "library": library}
