"""A queue as of one moment. It takes no lock, so it can be read while writers wait."""

from collections.abc import Iterator
from contextlib import contextmanager

from kandev_queue.queues import Queues
from kandev_queue.session_queue import Queue
from kandev_sessions.identity import SessionIdentity
from kandev_sessions.locks import viewed


@contextmanager
def viewed_queue(identity: SessionIdentity) -> Iterator[Queue]:
    with viewed(identity) as rows:
        yield Queues(rows)[identity.session_id]
