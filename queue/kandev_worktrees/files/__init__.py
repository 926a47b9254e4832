"""A person's way into a task's folder: listing, finding, reading and editing its files."""
