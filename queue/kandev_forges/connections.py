"""A workspace's forge: its settings, and trying its token."""

import re
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.errors import Conflict, Invalid
from kandev.core.wakeups import announce
from kandev_forges import sentences
from kandev_forges.addresses import repository_address
from kandev_forges.calls import ForgeDenied, ForgeRefused, ForgeUnreachable
from kandev_forges.clients import talking_to
from kandev_forges.models import Forge
from kandev_forges.standing import clear_standings, forget_pull_requests
from kandev_queue.events import SWEEP_TOPIC
from kandev_tasks.models import Step
from kandev_tasks.workspaces import locked_workspace, workspace_topic

MAX_TRUSTED, MAX_ROUNDS = 100, 50
# With the ending of a GitHub app's.
LOGIN = re.compile(r"[\w.-]{1,255}(\[bot\])?", re.ASCII)
# How many parts of a GitLab's address may be the site's own.
DEEPEST_SITE = 2


class NoForge(Conflict):
    code = "no_forge"


class MissingPermission(Conflict):
    code = "missing_permission"


def forge_of(workspace_id: str) -> Forge:
    forge = Forge.objects.filter(workspace=workspace_id).first()
    if forge is None:
        raise NoForge(sentences.NO_FORGE)
    return forge


def save_forge(workspace_id: str, kind: str, url: str, token: str = "", **settings: Any) -> Forge:
    """Try the token, and save. The stored token stays unless the address has changed, as do settings not given."""
    url, stored = repository_address(kind, url), Forge.objects.filter(workspace=workspace_id).first()
    is_same_place = stored is not None and url.lower() == repository_address(stored.kind, stored.url).lower()
    if not re.fullmatch(r"[!-~]+", token) and (token or not is_same_place):
        raise Invalid(_("Paste a token for this address, with no spaces."))
    if "trusted_users" in settings:
        settings["trusted_users"] = _logins(settings["trusted_users"])
    if "," in settings.get("watch_label", ""):
        raise Invalid(_("Name one label, with no comma in it."))
    connection = {"kind": kind, "url": url, "token": token or (stored.token if stored else "")}
    tried = Forge(workspace_id=workspace_id, **connection)
    try:
        try_token(tried)
    except (ForgeRefused, ForgeUnreachable):
        # Other settings can be changed while it is away.
        is_away = tried.trouble in (Forge.Trouble.AWAY, Forge.Trouble.LIMIT)
        if not (is_away and stored and is_same_place and (stored.kind, stored.token) == (kind, tried.token)):
            raise
        tried.site_depth = stored.site_depth
    found = {name: getattr(tried, name) for name in ("site_depth", "trouble", "troubled_at", "retry_at")}
    with locked_workspace(workspace_id) as workspace:
        forge = Forge.objects.filter(workspace=workspace).first() or Forge(workspace=workspace)
        if forge.url and url.lower() != repository_address(forge.kind, forge.url).lower():
            # Their numbers would mean other pull requests there.
            forget_pull_requests(workspace_id)
        for name, value in (connection | found | settings).items():
            setattr(forge, name, value)
        if forge.watch_step_id and not Step.objects.filter(workspace=workspace, pk=forge.watch_step_id).exists():
            raise Invalid(_("The workspace has no such step."))
        forge.saved_at, forge.watched_at, forge.watch_trouble = timezone.now(), None, ""
        forge.save()
        announce(SWEEP_TOPIC, workspace_topic(workspace_id))
    return forge


def remove_forge(workspace_id: str) -> None:
    """Remove it. Its pull requests are no longer followed, and so no longer give their tasks a status."""
    with locked_workspace(workspace_id):
        Forge.objects.filter(workspace=workspace_id).delete()
        clear_standings(workspace_id)


def _logins(names: list[str]) -> list[str]:
    logins = list(dict.fromkeys(name.strip().removeprefix("@") for name in names))
    if len(logins) > MAX_TRUSTED or not all(map(LOGIN.fullmatch, logins)):
        raise Invalid(_("Name up to %d trusted users by their logins on the forge.") % MAX_TRUSTED)
    return logins


def try_token(forge: Forge) -> None:
    """Refuse, naming the cause, unless the forge takes the token and it has every permission."""
    try:
        missing = _missing_permissions(forge)
    except ForgeDenied as denied:
        text = _("%(url)s answered %(number)d. Check the address and the kind of forge, and that the token may see it.")
        raise ForgeRefused(text % {"url": forge.url, "number": denied.answered}) from None
    except (ForgeRefused, ForgeUnreachable):
        if forge.trouble == Forge.Trouble.TOKEN:
            raise ForgeRefused(_("%s does not accept this token. It may have expired.") % forge.url) from None
        if forge.trouble == Forge.Trouble.AWAY:
            raise ForgeUnreachable(_("%s does not answer, so the token could not be tried.") % forge.url) from None
        raise
    if missing:
        raise MissingPermission(_("The token lacks these permissions: %s.") % "; ".join(missing), permissions=missing)


def _missing_permissions(forge: Forge) -> list[str]:
    """Ask the forge, and set `site_depth` to where it answered: a GitLab under a path looks like one more group."""
    try:
        with talking_to(forge, pressed=True) as client:
            return client.missing_permissions()
    except (ForgeDenied, ForgeUnreachable):
        has_more = forge.site_depth < min(DEEPEST_SITE, forge.url.count("/") - 4)
        if forge.kind != Forge.Kind.GITLAB or forge.trouble or not has_more:
            raise
    forge.site_depth += 1
    return _missing_permissions(forge)
