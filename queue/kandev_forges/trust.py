"""Whose words on a forge may reach an agent with no member pressing for it."""

import json

from kandev_forges import answer_cache
from kandev_forges.clients.interface import Client
from kandev_forges.models import Forge

# GitHub counts each 404, and a stranger's comment comes up in every round. A yes may be withdrawn, so it is not kept.
DISTRUST_SECONDS = 600


def is_trusted(forge: Forge, client: Client, login: str) -> bool | None:
    """Tell whether the settings name this person, or they may write. None if the forge will not say.

    A forge that is away raises instead.
    """
    if login.casefold() in map(str.casefold, forge.trusted_users):
        return True
    key = json.dumps(["distrusted", forge.pk, forge.url, forge.saved_at.isoformat(), login])
    if not login:
        return False
    if kept := answer_cache.kept(key, DISTRUST_SECONDS):
        return False if kept == b"no" else None
    if not (may_write := client.may_write(login)):
        answer_cache.keep(key, b"unknown" if may_write is None else b"no")
    return may_write
