"""One round of background work that has several parts."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import InterfaceError, OperationalError

from kandev.core.errors import Refusal

logger = logging.getLogger(__name__)


def run_each(*parts: Callable[[], object]) -> None:
    """Run every part, whichever of them fail. Raise a database outage at the end, so that the loop retries soon."""
    outage = None
    for part in parts:
        try:
            part()
        except (InterfaceError, OperationalError) as error:
            # A later part may be the one that frees a full disk.
            outage = error
        except Exception:
            logger.exception("Will try this part again", extra={"operation": getattr(part, "func", part).__name__})
    if outage:
        raise outage


@contextmanager
def failing_alone(operation: str) -> Iterator[None]:
    """Log and swallow one task's failure, so that the loop goes on to the next. A database outage is raised."""
    try:
        yield
    except (InterfaceError, OperationalError):
        raise
    except Refusal as refusal:
        logger.warning("Will try this task again", extra={"operation": operation, "cause": str(refusal)})
    except Exception:
        logger.exception("Will try this task again", extra={"operation": operation})
