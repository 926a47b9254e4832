"""Paths that a sandbox sees besides its own, and which of them an admin may name."""

import contextlib
import os
import pwd
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.conf import settings

from kandev.core.errors import Invalid
from kandev_execution import sentences
from kandev_execution.git_folders import is_git_folder

MAX_SHARES = 50
SYSTEM = tuple(map(Path, ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store", "/sys"]))
# Their sockets and devices would undo the sandbox, even read-only.
KERNEL = tuple(map(Path, ["/proc", "/dev", "/run"]))
# In the user's home: what shells, git, editors, package managers and agents take commands from.
RUN_FROM_HOME = """
    .bash_aliases .bash_login .bash_logout .bash_profile .bashrc .profile .zlogin .zprofile .zshenv .zshrc .oh-my-zsh
    .config .gitconfig .ssh .gnupg .aws .kube .docker .vim .vimrc .emacs.d .vscode .vscode-server .tmux.conf bin
    .local/bin .local/lib .local/share/applications .local/share/systemd .local/share/opencode
    .npm .npmrc .nvm .cargo .rustup .pyenv .gradle .m2 go .cache/opencode .cache/pip .cache/uv .cache/pre-commit
    .claude .claude.json .codex .copilot .gemini .opencode .qwen
"""


@dataclass(frozen=True)
class Share:
    path: Path
    writable: bool = False
    # It belongs to this sandbox alone. In any other, git folders are read-only.
    private: bool = False


def stored_shares(stored: Iterable[Mapping[str, Any]]) -> tuple[Share, ...]:
    """Return the stored shares, less any that has since gained a link, which an agent may have made."""
    shares = (Share(Path(each["path"]), each["writable"]) for each in stored)
    return tuple(share for share in shares if real(share.path) == share.path)


def clean_shares(given: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Validate shares, and return them as they are stored. One that is named twice is read-only if either is."""
    cleaned: dict[Path, bool] = {}
    for each in given:
        text, writable = each.get("path", "").strip().strip("\"'"), each.get("writable", False)
        typed = Path(os.path.expanduser(text))
        if not typed.is_absolute() or not os.path.exists(typed):
            raise Invalid(sentences.CANNOT_SHARE % text)
        path = real(typed)
        if undoes_sandbox(path):
            raise Invalid(sentences.SHARE_UNDOES_SANDBOX % text)
        if writable and _is_run_outside(path):
            raise Invalid(sentences.SHARE_READ_ONLY % text)
        cleaned[path] = writable and cleaned.get(path, True)
    if len(cleaned) > MAX_SHARES:
        raise Invalid(sentences.TOO_MANY_SHARES % MAX_SHARES)
    return [{"path": str(path), "writable": writable} for path, writable in cleaned.items()]


def undoes_sandbox(path: Path) -> bool:
    return any(own.is_relative_to(path) for own in user_homes()) or overlaps(path, [*data_folders(), *KERNEL])


def _is_run_outside(path: Path) -> bool:
    in_homes = [home / name for home in user_homes() for name in RUN_FROM_HOME.split()]
    programs = [*search_path(), Path(sys.prefix), Path(__file__).parents[1]]
    is_git = any(map(is_git_folder, [path, *path.parents])) or os.path.lexists(path / ".git")
    return is_git or overlaps(path, map(real, [*SYSTEM, *in_homes, *programs]))


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def overlaps(path: Path, others: Iterable[Path]) -> bool:
    return any(path.is_relative_to(other) or other.is_relative_to(path) for other in others)


def search_path() -> list[Path]:
    return [Path(folder) for folder in dict.fromkeys(os.get_exec_path()) if folder.startswith("/")]


def user_homes() -> set[Path]:
    homes = {Path.home()}
    # A container may run under an id that has no account.
    with contextlib.suppress(KeyError):
        homes.add(Path(pwd.getpwuid(os.getuid()).pw_dir))
    return {real(home) for home in homes} - {Path("/")}


def data_folders() -> set[Path]:
    return {real(Path(folder)) for folder in (settings.HOME, settings.MEDIA_ROOT, settings.WORKTREES)}
