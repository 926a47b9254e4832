"""What this app says that may be stored as the detail of a pause, or in a notice."""

from kandev.core.stored_text import sentence

RESTORED = sentence(
    "queue.restored", "This queue was restored from a backup. Its prompts may have run since, so look before you go on."
)
TURNS_SPENT = sentence("queue.turns_spent", "Turns in the last 24 hours: %(spent)s. The budget is %(budget)s.")
TOKENS_SPENT = sentence("queue.tokens_spent", "Tokens in the last 24 hours: %(spent)s. The budget is %(budget)s.")
COST_SPENT = sentence("queue.cost_spent", "Cost in the last 24 hours: %(spent)s. The budget is %(budget)s.")

# Holds that can stop the merge line

OTHER_TASKS = sentence("queue.other_tasks", "These prompts wait until other tasks are finished.")
HELD = sentence("queue.held", "These prompts wait, because the task's issue was closed or has lost its label.")
PAUSED = sentence("queue.paused", "The queue is paused.")
AUTO_RUN_OFF = sentence("queue.auto_run_off", "Auto-run is off.")
