"""What this app says that may be stored as the detail of a pause."""

from kandev.core.stored_text import sentence

RESTORED = sentence(
    "queue.restored", "This queue was restored from a backup. Its prompts may have run since, so look before you go on."
)
TURNS_SPENT = sentence("queue.turns_spent", "Turns in the last 24 hours: %(spent)s. The budget is %(budget)s.")
TOKENS_SPENT = sentence("queue.tokens_spent", "Tokens in the last 24 hours: %(spent)s. The budget is %(budget)s.")
COST_SPENT = sentence("queue.cost_spent", "Cost in the last 24 hours: %(spent)s. The budget is %(budget)s.")
