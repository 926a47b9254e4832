"""The manual's pictures, which the browser tests take again when TAKE_PICTURES is set."""

import os
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
WANTED = "TAKE_PICTURES" in os.environ


def take_picture(part, name, **options):
    """Of a page, or of one element."""
    if WANTED:
        part.screenshot(path=DOCS / "pictures" / f"{name}.png", animations="disabled", **options)
