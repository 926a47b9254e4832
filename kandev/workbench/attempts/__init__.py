"""Several attempts at one task, side by side."""
