"""Fills a new worktree as the workspace's own folder is filled: decrypted, and with its submodules."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from django.utils.translation import gettext as _

from kandev_git.commands import Git, GitFailed
from kandev_git.file_names import display_name
from kandev_git.snapshots import GITLINK
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandboxes.clones import add_confined_worktree

# Where git-crypt keeps the keys of one checkout.
KEYS = "git-crypt"


def add_worktree(repository: Git, worktree: Worktree) -> list[str]:
    """Returns what went wrong and does not keep an agent from working."""
    if worktree.sandboxed:
        add_confined_worktree(repository, worktree)
        return []
    try:
        if (repository.own_folder() / KEYS).is_dir():
            _add_with_keys(repository, worktree)
        else:
            repository.run("worktree", "add", "--quiet", worktree.path, worktree.branch)
    except GitFailed as error:
        if not worktree.is_on_disk:
            raise
        return [_("The worktree is checked out, but the repository's post-checkout hook failed. %s") % error]
    return []


def _add_with_keys(repository: Git, worktree: Worktree) -> None:
    # Locked until it has its files, as git itself does it. That marks it as half made.
    repository.run("worktree", "add", "--quiet", "--no-checkout", "--lock", worktree.path, worktree.branch)
    git = repository.at(worktree.path)
    _lend_keys(repository, git)
    git.run("reset", "--quiet", "--hard", "--no-recurse-submodules")
    repository.run("worktree", "unlock", worktree.path)
    head = git.commit("HEAD")
    git.run("hook", "run", "--ignore-missing", "post-checkout", "--", "0" * len(head), head, "1")


def _lend_keys(source: Git, git: Git) -> None:
    """By a link, so that `git-crypt lock` leaves no copy of them."""
    if (keys := source.own_folder() / KEYS).is_dir():
        (git.own_folder() / KEYS).symlink_to(keys)


def check_out_submodules(source: Git, git: Git) -> list[str]:
    """Returns a notice for each that stays empty. `source` is the workspace's own checkout."""
    return list(_fill(source, git, Path(f"{git.folder}.partial"), ""))


def _fill(source: Git, git: Git, partial: Path, prefix: str) -> Iterator[str]:
    for entry in git.items("ls-files", "-t", "--stage", "-z"):
        # Any other letter is outside a sparse checkout.
        if not entry.startswith(f"H {GITLINK} "):
            continue
        details, name = entry.split("\t", 1)
        folder, own_copy = Path(git.folder, name), source.at(Path(source.folder, name))
        is_inside = folder.resolve() == Path(git.folder).resolve() / name
        if not is_inside or not folder.is_dir() or any(folder.iterdir()):
            continue
        try:
            commit = details.split()[2]
            if Path(own_copy.folder, ".git").exists() and own_copy.commit(commit):
                _copy(own_copy, partial, commit)
                partial.replace(folder)
                yield from _fill(own_copy, git.at(folder), partial, f"{prefix}{name}/")
            else:
                # Unlike --init, this setting writes nothing to the configuration, which the user's checkout shares.
                update = ("submodule", "--quiet", "update", "--recursive", "--", f":(literal){name}")
                git.run("-c", "submodule.active=.", *update)
        except (GitFailed, OSError) as error:
            shutil.rmtree(partial, ignore_errors=True)
            text = _("The submodule %(name)s could not be checked out. %(cause)s")
            yield text % {"name": display_name(prefix + name), "cause": error}


def _copy(source: Git, partial: Path, commit: str) -> None:
    """From the user's own copy, which takes no network and no password, and has commits that were never pushed."""
    # Made beside the worktree and moved in whole, since half of a checkout would show as deleted files.
    git = source.at(partial)
    shutil.rmtree(partial, ignore_errors=True)
    # Through a hard link, a sandboxed agent could write to the user's objects.
    source.run(
        "clone", "--quiet", "--no-hardlinks", "--no-checkout", "--origin=origin", "--", source.folder, git.folder
    )
    settings = source.items("config", "--local", "-z", "--get-regexp", r"^(filter\.|remote\.origin\.url$)", ok=(0, 1))
    for setting in settings:
        name, _break, value = setting.partition("\n")
        git.run("config", name, value or "true")
    _lend_keys(source, git)
    if (large_files := source.own_folder() / "lfs").is_dir():
        git.run("config", "lfs.storage", str(large_files))
    if not git.commit(commit):
        git.run("fetch", "--quiet", source.folder, commit)
    git.run("checkout", "--quiet", "--detach", commit)
