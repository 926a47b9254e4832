import logging
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import InterfaceError, OperationalError

from kandev.core.errors import Refusal

logger = logging.getLogger(__name__)


@contextmanager
def failing_alone(operation: str) -> Iterator[None]:
    """In a loop over tasks, a fault in one holds up no other. A database that is away ends the round."""
    try:
        yield
    except (InterfaceError, OperationalError):
        raise
    except Refusal as refusal:
        logger.warning("Will try this task again", extra={"operation": operation, "cause": str(refusal)})
    except Exception:
        logger.exception("Will try this task again", extra={"operation": operation})
