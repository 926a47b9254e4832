"""`kandev demo`."""
