"""Whom a push service may contact about this install. Apple refuses a push whose contact is on a local name."""

from urllib.parse import urlsplit

from django.conf import settings

LOCAL_ENDINGS = {"localhost", "local", "localdomain", "internal", "lan", "home", "arpa", "test", "invalid", "example"}
# It reaches nobody, but its domain exists.
PLACEHOLDER = "mailto:kandev@example.com"


def contact_for(origin: str) -> str:
    """Return the configured address, else the install's URL or the one that the browser used, if that is public."""
    if settings.PUSH_CONTACT:
        return f"mailto:{settings.PUSH_CONTACT}"
    for url in filter(None, (settings.PUBLIC_URL, origin)):
        parts = urlsplit(url)
        domain, _, ending = (parts.hostname or "").rstrip(".").rpartition(".")
        if parts.scheme == "https" and domain and ending[:1].isalpha() and ending not in LOCAL_ENDINGS:
            return f"https://{parts.hostname}"
    return PLACEHOLDER
