from dataclasses import dataclass
from itertools import count
from typing import Any

from django.db import transaction
from django.db.models import ProtectedError
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.errors import Conflict, Invalid
from kandev_routing.arr.client import Arr, ArrUnreachable, Folder, Offer, Option
from kandev_routing.arr.paths import is_same_folder
from kandev_routing.holdings import schedule_refresh
from kandev_routing.models import MONITORS_FOR, Holdings, Library, Server

# A change to any other field needs no answer from the server, so a library can be switched off while that is down.
CHECKED_FIELDS = ("server", "root_folder_path", "quality_profile_id", "language_profile_id", "tags")


@dataclass(frozen=True)
class Health:
    library: Library
    problem: str | None

    @property
    def ok(self) -> bool:
        return self.problem is None


def save_library(library: Library, **fields: Any) -> Library:
    store_library(library, prepare_library(library, **fields))
    return library


def prepare_library(library: Library, **fields: Any) -> set[str]:
    """Set the fields and validate them against the server, without saving. Return the names of the changed ones."""
    if library.pk and fields.get("media_type", library.media_type) != library.media_type:
        raise Invalid(_("A library's media type cannot change. Add another library instead."))
    changed = {name for name, value in fields.items() if getattr(library, name) != value}
    for name, value in fields.items():
        setattr(library, name, value)
    monitors = MONITORS_FOR[library.media_type].values
    library.monitor = library.monitor or monitors[0]
    if library.monitor not in monitors:
        raise Invalid(_("For this media type, monitor must be one of: %s.") % ", ".join(monitors))
    if library.server and (not library.pk or changed.intersection(CHECKED_FIELDS)):
        _validate_on_server(library, library.server)
    return changed


@transaction.atomic
def store_library(library: Library, changed: set[str]) -> None:
    if library.pk:
        # Save only the changed fields, since somebody may have saved others meanwhile. Fields that were validated
        # together are saved together.
        checked = CHECKED_FIELDS if changed.intersection(CHECKED_FIELDS) else ()
        library.save(update_fields=changed.union(checked) or None)
    else:
        taken = set(Library.objects.filter(media_type=library.media_type).values_list("number", flat=True))
        library.number = next(number for number in count(1) if number not in taken)
        library.save()
    if "is_active" in changed and library.is_active:
        # Requests that arrived while it was off must not be routed automatically.
        library.rules.update(saved_at=timezone.now())
    if changed & {"server", "root_folder_path"}:
        Holdings.objects.filter(library=library).delete()
    if library.server and changed.intersection(["is_active", *CHECKED_FIELDS]):
        schedule_refresh(library.server)


def delete_library(library: Library) -> None:
    try:
        library.delete()
    except ProtectedError:
        raise Conflict(_("Rules still use this library. Delete or change them first.")) from None


def check_health() -> list[Health]:
    """Validate each library in use against its server, asking each server once."""
    libraries = list(Library.objects.filter(is_active=True).select_related("server"))
    offers = {server: _offer_or_problem(server) for server in {library.server for library in libraries}}
    return [
        Health(library, offer if isinstance(offer := offers[library.server], str) else _problem(library, offer))
        for library in libraries
    ]


def _offer_or_problem(server: Server | None) -> Offer | str:
    if server is None:
        return _("This library has no server, so a choice is saved and nothing is sent.")
    if not server.is_active:
        return _("This library's server is not in use.")
    try:
        return Arr(server).offer()
    except ArrUnreachable as error:
        return str(error.message)


def _validate_on_server(library: Library, server: Server) -> None:
    if server.media_type != library.media_type:
        raise Invalid(_("Movies need a Radarr server, and series need a Sonarr server."))
    try:
        offer = Arr(server).offer()
    except ArrUnreachable as error:
        raise Invalid(error.message) from None
    languages = _ids(offer.language_profiles)
    library.language_profile_id = (library.language_profile_id or languages[0]) if languages else None
    if folder := _folder(library, offer):
        library.root_folder_path = folder.path
    if problem := _problem(library, offer):
        raise Invalid(problem)


def _problem(library: Library, offer: Offer) -> str | None:
    if not (folder := _folder(library, offer)):
        return _("The server has no such root folder. Choose one of its own.")
    if not folder.accessible:
        return _("The server cannot reach this root folder. Check its mounts and permissions.")
    if library.quality_profile_id not in _ids(offer.quality_profiles):
        return _("The server has no such quality profile. Choose one of its own.")
    if offer.language_profiles and library.language_profile_id not in _ids(offer.language_profiles):
        return _("The server has no such language profile. Choose one of its own.")
    if not set(library.tags) <= set(_ids(offer.tags)):
        return _("The server lacks one of these tags. Choose from its own.")
    return None


def _folder(library: Library, offer: Offer) -> Folder | None:
    return next((each for each in offer.root_folders if is_same_folder(each.path, library.root_folder_path)), None)


def _ids(options: list[Option]) -> list[int]:
    return [option.id for option in options]
