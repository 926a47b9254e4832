"""What this app says that may be stored in a notice."""

from kandev.core.stored_text import sentence

OTHER_ATTEMPT_KEPT = sentence("tasks.other_attempt_kept", "Another attempt was kept. To land this one, keep it first.")
OTHER_ATTEMPT_LANDED = sentence(
    "tasks.other_attempt_landed", "Another attempt was merged or pushed, or is being merged. Only one can land."
)
