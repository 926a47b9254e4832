import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def hiding(name: str, *others: str) -> Iterator[None]:
    """Make these modules fail to import for a while, so that a library skips its optional uses of them."""
    hidden = {name, *others} - sys.modules.keys()
    for each in hidden:
        # Python's documented way to make an import fail.
        sys.modules[each] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        for each in hidden:
            del sys.modules[each]
