# The senders of prompts that are not people. No account may have these names.
RESERVED_NAMES = ("agent", "workflow")
