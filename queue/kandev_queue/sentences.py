"""What this app says that may be stored as the detail of a pause."""

from kandev.core.stored_text import sentence

RESTORED = sentence(
    "queue.restored", "This queue was restored from a backup. Its prompts may have run since, so look before you go on."
)
