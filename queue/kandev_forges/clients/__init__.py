"""One client for each kind of forge, behind the interface in `interface.py`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kandev_forges.calls import unreadable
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
    try:
        yield CLIENTS[forge.kind](forge, pressed)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        # As from a forge of another kind.
        raise unreadable(forge) from error
