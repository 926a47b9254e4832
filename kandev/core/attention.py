from dataclasses import dataclass


@dataclass(frozen=True)
class Need:
    """One thing that waits for a person, as Home lists it. Its key is stable across refreshes."""

    key: str
    icon: str
    label: str
    title: str
    reason: str
    url: str
