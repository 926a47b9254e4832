"""Makes a workspace's folder by cloning an address, with the server's own git credentials."""

import os
import re
from pathlib import Path

from django.utils.translation import gettext as _

from kandev.core.errors import Invalid
from kandev.core.scratch import remove_folder
from kandev.core.text import new_id
from kandev_execution.executors import DIRECT
from kandev_git.commands import Git, GitFailed
from kandev_worktrees.remotes import Remote

CLONE_SECONDS = 1800
# A URL, or `user@host:path`. Git's other forms can run a command.
ADDRESS = re.compile(r"(?:(?:https?|ssh|git|file)://(?!-)|\w[\w.-]*@\w[\w.-]*:(?!:))[^\s\x00-\x1f]+", re.IGNORECASE)
SECRET = re.compile(r"https?://[^/]*@|\w+://[^/:]*:[^/]*@", re.IGNORECASE)


def clean_address(text: str) -> str:
    if SECRET.match(address := text.strip()):
        raise Invalid(_("Leave the name and the password out of the address. Git's own credentials are used."))
    if not ADDRESS.fullmatch(address):
        raise Invalid(_("Give an address that git can clone, such as https://github.com/owner/name."))
    return address


def folder_for(address: str, path: str) -> Path:
    """Return where a clone goes: by default, under the repository's name in the home of the server's user."""
    name = re.split("[/:]", address.rstrip("/").removesuffix(".git"))[-1].strip(".") or "repository"
    try:
        if (folder := Path(path.strip().strip("\"'") or f"~/{name}").expanduser()).is_absolute():
            return folder.resolve()
    except (OSError, RuntimeError):
        pass
    raise Invalid(_("Give the full path of the folder to clone into."))


def clone_repository(address: str, path: str = "") -> str:
    """Clone it, and return the folder. One that has this clone already is taken as it is, so a repeat does no harm."""
    address = clean_address(address)
    folder = folder_for(address, path)
    # Beside it, so that a kill leaves nothing that looks like a whole clone.
    draft = folder.parent / f".kandev-clone-{new_id()}"
    try:
        if folder.exists() and any(folder.iterdir()):
            return _require_clone_of(address, folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        git = Git(str(folder.parent), DIRECT)
        try:
            Remote(git, address).call("clone", "--quiet", "--", address, str(draft), seconds=CLONE_SECONDS)
            draft.rename(folder)
        finally:
            remove_folder(draft)
    except GitFailed as error:
        raise Invalid(_("It could not be cloned. %s") % error) from None
    except OSError as error:
        # The same form, sent twice, may have got there first.
        if os.path.isdir(folder / ".git"):  # noqa: PTH112
            return _require_clone_of(address, folder)
        raise Invalid(_("It could not be cloned. %s") % error.strerror) from None
    return str(folder)


def _require_clone_of(address: str, folder: Path) -> str:
    origin = Git(str(folder), DIRECT).run("config", "remote.origin.url", ok=(0, 1, 128))
    if origin.rstrip("/").removesuffix(".git") != address.rstrip("/").removesuffix(".git"):
        raise Invalid(_("%s has other files in it. Name a new folder to clone into.") % folder)
    return str(folder)
