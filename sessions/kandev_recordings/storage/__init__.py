"""How audio is kept, read and erased."""
