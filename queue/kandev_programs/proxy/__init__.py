"""Serves each task's app to its members, at a name of its own under KANDEV_APP_URL."""
