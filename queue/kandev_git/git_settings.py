"""The part of the user's git settings that a sandbox gets. Remotes and credentials stay outside."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from kandev.core.errors import Conflict
from kandev.core.text import storable
from kandev_git import sentences
from kandev_git.commands import Git, GitFailed

CARRIED = (
    r"^(user\.(name|email)$|filter\.|merge\..+\.|core\.(autocrlf|eol|safecrlf|filemode|symlinks|ignorecase|ignorestat"
    r"|precomposeunicode|whitespace)$)"
)
# The agent may change these.
STARTING = r"^(core\.(sparsecheckout|sparsecheckoutcone)|index\.sparse)$"
COMMANDS = r"^(include(if\..+)?\.path|(filter|merge|diff|credential|gpg)\..+|core\.(fsmonitor|sshcommand))$"
PATTERN_FILES = {"core.excludesfile": "ignore", "core.attributesfile": "attributes"}


class FilterFailed(Conflict):
    code = "filter_failed"

    def __init__(self, name: str, cause: GitFailed) -> None:
        super().__init__(sentences.FILTER_FAILED % {"name": storable(name), "cause": cause})


def read_settings(git: Git, pattern: str) -> dict[str, str]:
    items = git.ask_settings("config", "-z", "--get-regexp", pattern).split("\0")[:-1]
    pairs = (item.partition("\n") for item in items)
    return {name: value if has_value else "true" for name, has_value, value in pairs}


def carried_settings(git: Git) -> dict[str, str]:
    found = read_settings(git, f"{CARRIED}|^core\\.(excludes|attributes)file$")
    for name in filters_in(found):
        # Git would otherwise pass a file by a filter that fails, and commit it as it is.
        found = {f"filter.{name}.clean": "cat", f"filter.{name}.smudge": "cat"} | found
        found[f"filter.{name}.required"] = "true"
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
    for name, file in PATTERN_FILES.items():
        found[name] = str(Path(git.folder, os.path.expanduser(found.get(name, usual / file))))  # noqa: PTH111
    # A submodule's copy is told to keep large files in the user's own, which cannot be written to.
    return found | {"lfs.storage": "lfs"}


def pattern_files(carried: dict[str, str]) -> list[Path]:
    return [path for name in PATTERN_FILES if (path := Path(carried[name])).is_file()]


def filters_in(carried: dict[str, str]) -> list[str]:
    names = (re.fullmatch(r"filter\.(.+)\.(clean|smudge|process)", key) for key, value in carried.items() if value)
    return sorted({name[1] for name in names if name})


def as_file(values: dict[str, str]) -> str:
    lines = []
    for name, value in values.items():
        section, *middle, key = name.split(".")
        heading = f"{section} {_quoted('.'.join(middle))}" if middle else section
        lines.append(f"[{heading}]\n\t{key} = {_quoted(value)}\n")
    return "".join(lines)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def try_filters(inside: Git, names: Iterable[str]) -> None:
    """Run each filter on one file that it applies to, and raise `FilterFailed` if it cannot run."""
    for name in names:
        files = inside.items("ls-files", "-z", "--", f":(attr:filter={name})", ok=(0, 128))
        if file := next((each for each in files if Path(inside.folder, each).is_file()), None):
            try:
                inside.run("hash-object", "--", file)
            except GitFailed as error:
                raise FilterFailed(name, error) from None


def run_by_git(repository: Git, names: Iterable[str]) -> list[str]:
    """List those of these files that the repository's settings include, or name in a command."""
    words = {word for value in read_settings(repository, COMMANDS).values() for word in re.split(r"[\s'\";]+", value)}
    endings = {"/".join(parts[start:]) for word in words if (parts := word.split("/")) for start in range(len(parts))}
    return [name for name in names if name in endings]
