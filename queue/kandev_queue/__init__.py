from kandev.core import moved as moved  # keeps the old names of moved modules importable
