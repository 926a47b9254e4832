"""The refusals of classify, in the order in which it makes them, and then the rest."""

from django.utils.translation import gettext_lazy as _

from kandev.core.errors import Conflict, Forbidden, Invalid, NotFound


class MayNotClassify(Forbidden):
    message = _("This needs the permission to classify requests. An admin can grant it.")


class InvalidLibraryId(Invalid):
    code = "invalid_library_id"
    message = _("library_id must be a positive whole number.")


class TaskNotFound(NotFound):
    code = "task_not_found"
    message = _("There is no such request.")


class InvalidState(Conflict):
    code = "invalid_state"
    message = _("This request is no longer pending, so nothing was changed or sent. History shows what became of it.")


class LibraryNotFound(NotFound):
    code = "library_not_found"
    message = _("There is no such library, or it is not in use.")


class InvalidMediaType(Invalid):
    code = "invalid_media_type"
    message = _("A movie needs a library of movies, and a series needs a library of series.")


class NothingToMonitor(Conflict):
    code = "invalid_state"
    message = _("Nothing was sent: this title is not known to be unmonitored, or Monitor is already under way.")


class StillUnderWay(Conflict):
    code = "invalid_state"
    message = _("The server may still be working on this title. Wait for the outcome, five minutes at most.")


class NothingToRefile(Conflict):
    code = "invalid_state"
    message = _("Nothing was sent: this title is not known to be in that library, or it has been reprocessed already.")
