"""Every way a routing can stand. These texts are all that is ever said about a server's answer."""

from django.db import models
from django.utils.translation import gettext_lazy as _


class Reason(models.TextChoices):
    PENDING = (
        "manual_routing_pending",
        _("The choice is saved, but no outcome is recorded. Use Check to see whether the title arrived."),
    )
    ROUTED = "routed", _("The title was added, and the server lists it in the library's folder.")
    ALREADY_IN_ARR = "already_in_arr", _("The server already lists the title in the library's folder.")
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
        _("The server is switched off in Kandev or was deleted. Fix that under Set-up, then use Reprocess."),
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
    SEASONS_NOT_MONITORED = (
        "seasons_not_monitored",
        _("Sonarr has the series but does not monitor every requested season. Monitor them there, then use Check."),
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


class State(models.TextChoices):
    ROUTED = "routed", _("Routed")
    FAILED = "failed", _("Failed")
    UNCONFIRMED = "unconfirmed", _("Unconfirmed")


ARRIVED = (Reason.ROUTED, Reason.ALREADY_IN_ARR)
UNCONFIRMED = (Reason.PENDING, Reason.UNEXPECTED_ERROR)
NOT_ATTEMPTED = (Reason.NO_MAPPING, Reason.MISSING_ARR_ID, Reason.CONFIG_MISSING_OR_INACTIVE)
# What a check says when it really saw the server's list.
CONCLUSIVE = (Reason.ALREADY_IN_ARR, Reason.WRONG_FOLDER, Reason.SEASONS_NOT_MONITORED, Reason.NOT_IN_ARR)


def state_of(reason: str) -> State:
    if reason in ARRIVED:
        return State.ROUTED
    return State.UNCONFIRMED if reason in UNCONFIRMED else State.FAILED


def error_of(reason: str) -> str | None:
    return None if reason in ARRIVED else str(Reason(reason).label)
