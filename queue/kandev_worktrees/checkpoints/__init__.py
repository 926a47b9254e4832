"""A task's files, saved around each turn under hidden refs, and put back on request."""
