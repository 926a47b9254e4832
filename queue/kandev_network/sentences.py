"""What this app says that may be stored in a notice."""

from kandev.core.stored_text import sentence

REFUSED = sentence(
    "network.refused", "The sandbox refused a connection to %s. An admin can allow it for this workspace."
)
REFUSED_FOR_GOOD = sentence(
    "network.refused_for_good",
    "The sandbox refused a connection to %s, which is Kandev itself or a link-local address.",
)
