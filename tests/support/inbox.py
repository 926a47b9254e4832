"""The inbox, in process and in a browser."""

from kandev.workbench.inbox.items import inbox_of, read_items


def items_of(user):
    return read_items(inbox_of(user).first)


def told(user):
    """The label and the reason of each item."""
    return [(item.status.label, item.status.reason) for item in items_of(user)]
