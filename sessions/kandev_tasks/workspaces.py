"""A workspace's lock, which comes first in the lock order, and its wake-up topic."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction

from kandev.core.errors import NotFound
from kandev_tasks.models import Workspace


def workspace_topic(workspace_id: str) -> str:
    """Return the wake-up topic for changes to the workspace's board or task list."""
    return f"workspace:{workspace_id}"


@contextmanager
def locked_workspace(workspace_id: str) -> Iterator[Workspace]:
    """Open a transaction and lock the workspace against step changes, new tasks and deletion. Lock tasks after it."""
    with transaction.atomic():
        workspace = Workspace.objects.select_for_update(no_key=True).filter(pk=workspace_id).first()
        if workspace is None:
            raise NotFound
        yield workspace
