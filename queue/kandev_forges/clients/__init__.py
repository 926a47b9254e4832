"""One client for each kind of forge, behind the interface in `interface.py`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kandev_forges import sentences
from kandev_forges.addresses import site_and_path
from kandev_forges.calls import ForgeRefused, unreadable
from kandev_forges.clients.gitea import Gitea
from kandev_forges.clients.github import GitHub
from kandev_forges.clients.gitlab import GitLab
from kandev_forges.clients.interface import Client
from kandev_forges.models import Forge

CLIENTS: dict[str, Callable[[Forge, bool], Client]] = {
    Forge.Kind.GITHUB: GitHub,
    Forge.Kind.GITLAB: GitLab,
    Forge.Kind.GITEA: Gitea,
}


@contextmanager
def talking_to(forge: Forge, *, pressed: bool = False) -> Iterator[Client]:
    """Give the forge's client. With `pressed` a person is waiting, so it asks afresh, even during a back-off."""
    # A request may have been opened just as an admin named another forge, whose token its site must not get.
    if forge.own_url and site_and_path(forge)[0] != site_and_path(forge.at(forge.own_url))[0]:
        raise ForgeRefused(sentences.OTHER_SITE % forge.url)
    try:
        yield CLIENTS[forge.kind](forge, pressed)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        # As from a forge of another kind.
        raise unreadable(forge) from error
