"""How a recording is shown and played."""
