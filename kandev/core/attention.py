from dataclasses import dataclass


@dataclass(frozen=True)
class Need:
    """One thing that waits for a person, as Home lists it. Its key stays the same from one look to the next."""

    key: str
    icon: str
    label: str
    title: str
    reason: str
    url: str
