"""Copies into a new worktree the ignored files that the workspace's `copy_files` and `.worktreeinclude` name."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kandev.core.text import new_id
from kandev_execution.executors import DIRECT
from kandev_execution.mounts import Access
from kandev_execution.shares import data_folders, real
from kandev_git.commands import HOOKS_OFF, Git, GitFailed
from kandev_git.discovery import find_repositories
from kandev_git.file_names import display_name, first_few
from kandev_git.hook_files import hooks_setting
from kandev_git.plain_files import rests_of
from kandev_git.safe_paths import create_file, open_file, open_parent, stat_or_none
from kandev_worktrees import sentences
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandboxes.exchange import INCLUDE_FILE, inside_of, outside_of

OTHERS = ("ls-files", "-z", "--others")
MOST_OFFERED = 20


def copy_ignored_files(worktree: Worktree, patterns: list[str]) -> list[str]:
    """Copy each that the task lacks, and return a notice for what could not be copied."""
    try:
        return list(_copy_all(worktree, patterns))
    except GitFailed as error:
        return [sentences.NOTHING_COPIED % error]


def _copy_all(worktree: Worktree, patterns: list[str]) -> Iterator[str]:
    source, named, wanted = outside_of(worktree), set(), set()
    for pattern in patterns:
        for path in {rest or "**" for rest in rests_of(pattern.rstrip("/"), worktree.name)}:
            found = source.items(*OTHERS, "--", f":(glob){path}", f":(glob){path}/**")
            named.update(found)
            # A glob over several repositories need not find something in each.
            if not found and pattern.startswith(worktree.prefix) and not source.run("ls-files", "--", f":(glob){path}"):
                yield sentences.NOTHING_TO_COPY % pattern
    if (include := Path(worktree.repository_path, INCLUDE_FILE)).is_file():
        wanted.update(source.items(*OTHERS, "--ignored", f"--exclude-from={include}"))
    # Husky keeps its hooks in an ignored folder, and git would skip them without a word.
    hooks = os.path.normpath(hooks_setting(worktree.repository_path))
    if not hooks.startswith(("/", "..")) and hooks != ".":
        wanted.update(source.items(*OTHERS, "--", f":(literal){hooks}"))
    private = data_folders()
    names = [
        name
        for name in sorted(named | _ignored(source, wanted))
        # A name that ends in a slash is a repository of its own.
        if not name.endswith("/") and not any(map(Path(worktree.repository_path, name).is_relative_to, private))
    ]
    missing = [name for name in names if not stat_or_none(worktree.path, name)]
    # A folder may ignore itself, by a file that has to come first.
    for name in _ignored(source, {name for name in missing if name.endswith("/.gitignore")}):
        yield from _copy(worktree, name)
    ignored = _ignored(inside_of(worktree), set(missing))
    if exposed := [display_name(worktree.prefix + name) for name in missing if name not in ignored]:
        yield sentences.NOT_IGNORED % first_few(exposed)
    for name in sorted(ignored):
        yield from _copy(worktree, name)


def _ignored(git: Git, names: set[str]) -> set[str]:
    listed = "".join(f"./{name}\0" for name in names)
    found = git.run("check-ignore", "-z", "--stdin", stdin=listed, ok=(0, 1)) if names else ""
    return {name.removeprefix("./") for name in found.split("\0")[:-1]}


def _copy(worktree: Worktree, name: str) -> Iterator[str]:
    source, shown = Path(worktree.repository_path, name), display_name(worktree.prefix + name)
    try:
        with suppress(FileExistsError), open_parent(worktree.path, name, create=True) as (folder, leaf):
            if not source.is_symlink():
                _copy_file(worktree.repository_path, name, folder, leaf)
                return
            # As a link, since what it leads to may be more than the user meant to give away.
            target = Path(os.path.normpath(source.parent / source.readlink()))
            is_inside = target.is_relative_to(worktree.repository_path)
            os.symlink(os.path.relpath(target, source.parent) if is_inside else target, leaf, dir_fd=folder)
            if not is_inside and worktree.executor.access()(real(target)) == Access.NONE:
                yield sentences.LINK_HIDDEN % {"file": shown, "path": display_name(str(target))}
    except OSError as error:
        yield sentences.NOT_COPIED % {"file": shown, "cause": error.strerror or ""}


def _copy_file(top: str, name: str, folder: int, leaf: str) -> None:
    """Copy it whole or not at all, since a file that is there is never copied again."""
    draft = f".kandev-{new_id()}"
    with open_file(top, name) as source, create_file(folder, draft) as copy:
        try:
            shutil.copyfileobj(source, copy)
            copy.flush()
            os.fchmod(copy.fileno(), os.fstat(source.fileno()).st_mode & 0o777)
            os.link(draft, leaf, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
        finally:
            os.unlink(draft, dir_fd=folder)


def env_files_in(folder: str) -> list[str]:
    """List the ignored files such as `.env` and `api/.env.local`, outside the folders that are ignored whole."""
    prefixes = find_repositories(folder)
    listed = sorted(path.name for path in Path(folder).glob("*env*") if path.is_file()) if any(prefixes) else []
    for prefix in prefixes:
        git = Git(str(Path(folder, prefix)), DIRECT, HOOKS_OFF)
        found = git.attempt(*OTHERS, "--ignored", "--exclude-standard", "--directory").stdout.split(b"\0")
        listed += [prefix + os.fsdecode(name) for name in found]
    names = (name for name in listed if name == display_name(name) and not name.endswith("/"))
    return [name for name in names if Path(name).name.startswith(".env") or name.endswith(".env")][:MOST_OFFERED]
