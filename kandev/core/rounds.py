"""One round of background work that has several parts."""

import logging
from collections.abc import Callable

from django.db import InterfaceError, OperationalError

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
