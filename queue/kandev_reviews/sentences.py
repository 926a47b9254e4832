"""What this app says that may be stored in a notice."""

from kandev.core.stored_text import sentence

NO_WORKTREE = sentence("reviews.no_worktree", "Only a task with a git worktree of its own can be reviewed.")
NO_COPY = sentence("reviews.no_copy", "The task's files could not be copied for the reviewer: %s")
NOT_APPROVED = sentence("reviews.not_approved", "No reviewer has approved these files.")
