"""Makes a sandboxed folder's two git folders: the agent's clone, and Kandev's store."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kandev_git import git_settings
from kandev_git.commands import Git
from kandev_git.ref_files import RefFiles
from kandev_git.safe_paths import replace_file
from kandev_git.submodule_checkout import KEYS
from kandev_git.trusted import SETTINGS, UNBORN

# The rest of a linked worktree's git folder, such as its index and a merge in progress, goes into the clone.
LEFT_OUTSIDE = (
    *("commondir", "gitdir", "locked", "config.worktree", "modules"),
    *("git-crypt", "refs", "reftable", "*.lock"),
)
FROM_THE_REPOSITORY = ("shallow", "info/exclude", "info/attributes")


def common_folder(git: Git) -> Path:
    folders = git.plain_folders()
    return folders.common if folders else Path(git.run("rev-parse", "--path-format=absolute", "--git-common-dir"))


def object_folders(objects: Path, depth: int = 5) -> Iterator[Path]:
    """Yield the folder and its alternates, to the depth that git allows."""
    yield objects
    if depth and (alternates := objects / "info/alternates").is_file():
        for line in os.fsdecode(alternates.read_bytes()).splitlines():
            if line and not line.startswith("#"):
                yield from object_folders(objects / line, depth - 1)


def draft_clone(draft: Path, folder: Git, common: Path, keys: Path, included: Path, own_branch: str) -> None:
    """Clone a linked worktree as `git clone --shared` does, but a shallow one too, and with its index and HEAD."""
    own = folder.own_folder()
    starting = {"core.bare": "false", "core.logallrefupdates": "true", "include.path": str(included)}
    _draft(draft, folder, common, keys, starting)
    shutil.copytree(own, draft, symlinks=True, ignore=shutil.ignore_patterns(*LEFT_OUTSIDE), dirs_exist_ok=True)
    (draft / "hooks").mkdir(exist_ok=True)
    if keys.is_dir() and not os.path.lexists(own / KEYS):
        (own / KEYS).symlink_to(keys)
    branch = folder.branch()
    (draft / "HEAD").write_bytes(os.fsencode(f"ref: refs/heads/{branch}\n" if branch else f"{folder.commit('HEAD')}\n"))
    for name in {branch, own_branch}:
        if tip := folder.tip(name):
            folder.having(GIT_DIR=str(draft)).run("update-ref", f"refs/heads/{name}", tip)


def draft_store(draft: Path, folder: Git, common: Path, keys: Path) -> None:
    """Make a git folder with no commit, and with the sparse checkout that the user's git gives this worktree."""
    found = _draft(draft, folder, common, keys, {"core.bare": "true"}, SETTINGS)
    if "core.sparsecheckout" in found and folder.is_on("core.sparseCheckout"):
        with suppress(FileNotFoundError):
            shutil.copyfile(folder.own_folder() / "info/sparse-checkout", draft / "info/sparse-checkout")


def _draft(
    draft: Path, folder: Git, common: Path, keys: Path, first: dict[str, str], last: dict[str, str] | None = None
) -> dict[str, str]:
    """Make an empty git folder, and return the settings that it has taken from `folder`."""
    shutil.rmtree(draft, ignore_errors=True)
    for name in ("refs/heads", "refs/tags", "info", "objects/info", "objects/pack"):
        (draft / name).mkdir(parents=True)
    found = git_settings.read_settings(folder, rf"{git_settings.STARTING}|^extensions\.objectformat$")
    version = {"core.repositoryformatversion": "1" if "extensions.objectformat" in found else "0"}
    (draft / "config").write_bytes(os.fsencode(git_settings.as_file(version | first | found | (last or {}))))
    (draft / "HEAD").write_text(f"{UNBORN}\n")
    (draft / "objects/info/alternates").write_bytes(bytes(common / "objects") + b"\n")
    copy_rules(common, draft, keys)
    return found


def copy_rules(common: Path, target: Path, keys: Path) -> None:
    """Give a git folder that no agent can write the repository's shallow commits, pattern files and keys."""
    for name in FROM_THE_REPOSITORY:
        if (common / name).is_file():
            replace_file(target, name, (common / name).read_bytes())
        else:
            (target / name).unlink(missing_ok=True)
    if keys.is_dir() and not os.path.lexists(target / KEYS):
        (target / KEYS).symlink_to(keys)


def add_lines(clone: Path, name: str, lines: list[str]) -> None:
    """Add to a file of the clone's those that it lacks. If the agent has put something in the way, it goes without."""
    present = RefFiles(clone).read(name).splitlines()
    if new := sorted({*lines} - {*present}):
        with suppress(OSError):
            replace_file(clone, name, os.fsencode("".join(f"{line}\n" for line in [*present, *new])))


def ignore_in(clone: Path, names: list[str]) -> None:
    """Have the clone's git ignore just these paths."""
    add_lines(
        clone, "info/exclude", ["/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", name) for name in names if name.isprintable()]
    )


def stashes(git: Git, placeholder: str) -> list[str]:
    """List the stashes in this format. Unlike `git stash list`, this needs no folder."""
    log = ("log", "-z", "--walk-reflogs", "--no-show-signature", f"--format={placeholder}", "refs/stash", "--")
    return git.items(*log) if git.commit("refs/stash") else []
