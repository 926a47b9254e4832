"""What this app says that may be stored in a notice."""

from kandev.core.stored_text import sentence

COMMITTED_TO_PUSH = sentence("forges.committed_to_push", "The task's files were committed, to be pushed.")
