"""Where each of a workspace's several repositories is on its forge. They share its token and its settings."""

from contextlib import suppress
from urllib.parse import urlsplit

from kandev.core.errors import Invalid, Refusal
from kandev_execution.executors import DIRECT
from kandev_forges import sentences
from kandev_forges.addresses import REMOTE, repository_address, site_and_path
from kandev_forges.connections import NoForge
from kandev_forges.models import Forge
from kandev_git.commands import Git
from kandev_worktrees.models import Repository, Worktree
from kandev_worktrees.remotes import remote_in


def address_for(forge: Forge, worktree: Worktree) -> str:
    """Return the page of its repository, or "" if that is the forge's own because the task has no other."""
    if not (worktree.prefix and worktree.repository):
        return ""
    if not (address := _find_address(forge, worktree.repository, worktree.base_branch)):
        raise NoForge(sentences.NOT_ON_FORGE % {"name": worktree.name, "site": site_and_path(forge)[0]})
    return address


def describe_forge(repository: Repository) -> dict[str, str] | None:
    forge = Forge.objects.filter(workspace=repository.workspace_id).first()
    with suppress(Refusal):
        if forge and (address := _find_address(forge, repository, "")):
            return {"kind": forge.kind, "url": address}
    return None


def _find_address(forge: Forge, repository: Repository, base: str) -> str:
    site = site_and_path(forge)[0]
    with suppress(Invalid):
        address = repository_address(forge.kind, repository.forge_url or _from_remote(site, repository, base))
        # The token goes to no other site.
        if site_and_path(forge.at(address))[0] == site:
            return address
    return ""


def _from_remote(site: str, repository: Repository, base: str) -> str:
    git = Git(repository.path, DIRECT)
    remote = remote_in(git, base or git.branch())
    url = git.run("remote", "get-url", "--", remote.name) if remote else ""
    found = REMOTE.fullmatch(url)
    # On another host or web port, the same path may be somebody else's project.
    if not found or (found[1] or found[2]).lower().removeprefix("ssh.") != urlsplit(site).hostname:
        return ""
    if url.startswith(("http://", "https://")) and _web_port(url) != _web_port(site):
        return ""
    return f"{site}/" + f"/{found[3]}".removeprefix(f"{urlsplit(site).path}/").lstrip("/")


def _web_port(url: str) -> str:
    """Return its port, or "" for either default, since a site may answer at both."""
    port = url.split("/")[2].rpartition("@")[2].partition(":")[2]
    return "" if port in ("80", "443") else port
