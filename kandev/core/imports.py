import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def hiding(name: str) -> Iterator[None]:
    """For importing a library that loads this module merely because it is there. Afterwards anybody may import it."""
    if name in sys.modules:
        yield
        return
    # Python's documented way to make an import fail.
    sys.modules[name] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[name]
