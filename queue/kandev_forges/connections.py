"""A workspace's forge, and its issues."""

import re
from urllib.parse import urlsplit

from django.utils.translation import gettext as _

from kandev.core.errors import Conflict, Invalid
from kandev.core.text import MAX_LONG_TEXT
from kandev_forges.clients import talking_to
from kandev_forges.models import Forge, PullRequest
from kandev_tasks.workspaces import locked_workspace

REPOSITORY = re.compile(r"https?://[\w.:\[\]-]+(/[\w~][\w.~-]*|/\.\w[\w.-]*){2,}", re.ASCII)
ISSUE = re.compile(r"(?:/-)?/(?:issues|work_items)/(\d{1,9})/?", re.ASCII)


class NoForge(Conflict):
    code = "no_forge"


def forge_of(workspace_id: str) -> Forge:
    forge = Forge.objects.filter(workspace=workspace_id).first()
    if forge is None:
        raise NoForge(_("The workspace has no forge. An admin can name one under Edit steps."))
    return forge


def save_forge(workspace_id: str, kind: str, url: str, token: str = "") -> Forge:
    """Save it. With no token given the stored one stays, unless the address has changed."""
    url = url.rstrip("/").removesuffix(".git")
    if not REPOSITORY.fullmatch(url):
        raise Invalid(_("Give the repository's web address, such as https://github.com/owner/name."))
    with locked_workspace(workspace_id) as workspace:
        forge = Forge.objects.filter(workspace=workspace).first() or Forge(workspace=workspace)
        if not re.fullmatch(r"[!-~]+", token) and (token or url != forge.url):
            raise Invalid(_("Paste a token for this address, with no spaces."))
        if url != forge.url:
            # Their numbers would mean other pull requests there.
            PullRequest.objects.filter(task__workspace=workspace).delete()
        forge.kind, forge.url, forge.retry_at = kind, url, None
        if token:
            forge.token = token
        forge.save()
    return forge


def read_issue(workspace_id: str, url: str) -> dict[str, str]:
    """Return an issue as a task's title and description. Only the workspace's forge is called, whatever the URL."""
    forge, address = forge_of(workspace_id), urlsplit(url)._replace(query="", fragment="").geturl()
    issue = address.lower().startswith(forge.url.lower()) and ISSUE.fullmatch(address[len(forge.url) :])
    if not issue:
        raise Invalid(_("This is not an issue of %s.") % forge.url)
    with talking_to(forge) as client:
        title, text = client.issue(int(issue[1]))
    body = text.replace("\r\n", "\n").strip()[: MAX_LONG_TEXT - len(address) - 2]
    return {"title": title[:200], "description": f"{body}\n\n{address}".strip()}
