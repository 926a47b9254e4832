"""The addresses of a forge's repository, its issues and its pull requests, as people paste them."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from django.utils.translation import gettext as _

from kandev.core.errors import Invalid
from kandev_forges.models import Forge

Kind = Forge.Kind

ADDRESS = re.compile(r"(https?)://([\w.:\[\]-]+)(/[^?#\s]*)(?:[?#]\S*)?", re.ASCII | re.IGNORECASE)
PATH = re.compile(r"(/[\w~][\w.~-]*|/\.\w[\w.-]*){2,}", re.ASCII)
PUBLIC_HOSTS = {"www.github.com", "www.gitlab.com", "www.codeberg.org"}
# What follows the repository in the address of one of Gitea's pages.
GITEA_PAGE = re.compile(
    r"((?:/[^/]+){2,}?)/(?:src|issues|pulls|commits?|actions|releases|settings|wiki|branches)(?:/.*)?"
)
ITEM = re.compile(r"(?:/-)?/(issues|work_items|pulls?|merge_requests)/(\d{1,9})(?:/[\w/.-]*)?", re.ASCII)
# As git has them: a URL, or `user@host:path`.
REMOTE = re.compile(r"(?:\w+://(?:[^/@]*@)?([^/]+?)(?::\d+)?/|(?:[^/@]*@)?([^/:]+):/?)(.+?)(?:\.git)?/*")


@dataclass(frozen=True)
class Item:
    number: int
    is_pull: bool


def _origin_and_path(url: str) -> tuple[str, str]:
    if not (found := ADDRESS.fullmatch(url.strip())):
        return "", ""
    scheme, host = found[1].lower(), found[2].lower()
    host = host.removesuffix(":443" if scheme == "https" else ":80")
    return f"{scheme}://{host.removeprefix('www.') if host in PUBLIC_HOSTS else host}", found[3].rstrip("/")


def repository_address(kind: str, url: str) -> str:
    """Return the repository's own page, from the address of any of its pages."""
    origin, path = _origin_and_path(url)
    if kind == Kind.GITHUB:
        path = "/".join(path.split("/")[:3])
    elif kind == Kind.GITLAB:
        path = path.partition("/-/")[0]
    elif page := GITEA_PAGE.fullmatch(path):
        path = page[1]
    if not PATH.fullmatch(path := path.removesuffix(".git")):
        raise Invalid(_("Give the repository's web address, such as https://github.com/owner/name."))
    return origin + path


def site_and_path(forge: Forge) -> tuple[str, str]:
    """Split the repository's address into the forge's own and `owner/name`."""
    origin, path = _origin_and_path(repository_address(forge.kind, forge.url))
    parts = path.strip("/").split("/")
    # Only GitLab nests its groups, so only there is the split not plain to see.
    depth = forge.site_depth if forge.kind == Kind.GITLAB else len(parts) - 2
    return "/".join([origin, *parts[:depth]]), "/".join(parts[depth:])


def item_at(forge: Forge, url: str) -> Item | None:
    """Return the issue or pull request of this forge that has this address."""
    address, own = "".join(_origin_and_path(url)), "/".join(site_and_path(forge))
    found = ITEM.fullmatch(address[len(own) :]) if address.lower().startswith(own.lower()) else None
    return Item(int(found[2]), found[1] not in ("issues", "work_items")) if found else None


def address_of(forge: Forge, item: Item) -> str:
    pulls = {Kind.GITHUB: "pull", Kind.GITLAB: "merge_requests", Kind.GITEA: "pulls"}[Kind(forge.kind)]
    parts = [*site_and_path(forge), *"-" * (forge.kind == Kind.GITLAB), pulls if item.is_pull else "issues"]
    return "/".join([*parts, str(item.number)])


def fork_of(forge: Forge, remote_url: str) -> str:
    """Return the path of the repository that a git remote names, or nothing if that is the forge's own or a folder."""
    site, own = site_and_path(forge)
    if not (found := REMOTE.fullmatch(remote_url)) or remote_url.startswith("file:"):
        return ""
    # The host is not compared: it may be an alias in ~/.ssh/config.
    path = f"/{found[3]}".removeprefix(f"{urlsplit(site).path}/").lstrip("/")
    return "" if path.casefold() == own.casefold() else path
