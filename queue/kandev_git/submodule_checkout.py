"""Fills a worktree's submodules, from the user's own copies or else from their remotes."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from kandev.core.scratch import temporary_folder
from kandev.core.stored_text import joined
from kandev_execution.executors import DIRECT
from kandev_git import sentences
from kandev_git.commands import Git, GitFailed, is_checkout
from kandev_git.file_names import display_name
from kandev_git.programs import run_program
from kandev_git.snapshots import GITLINK
from kandev_git.submodules import has_submodules
from kandev_git.transfer import copy_commits
from kandev_git.trusted import TrustedGit

# Where git-crypt keeps the keys of one checkout.
KEYS = "git-crypt"


def lend_keys(source: Git, git: Git) -> None:
    """Link to git-crypt's keys, so that `git-crypt lock` leaves no copy of them."""
    if (keys := source.own_folder() / KEYS).is_dir():
        (git.own_folder() / KEYS).symlink_to(keys)


def check_out_submodules(source: Git, git: Git) -> list[str]:
    """Check them out, and return a notice for each that stays empty. `source` is the workspace's own checkout."""
    # Asked outside any sandbox, of an index that no agent can write.
    if not has_submodules(source.at(git.folder)):
        return []
    return list(_check_out_each(source, git, Path(f"{git.folder}.partial"), ""))


def _check_out_each(source: Git, git: Git, partial: Path, prefix: str) -> Iterator[str]:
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
                yield from _check_out_each(own_copy, git.at(folder), partial, f"{prefix}{name}/")
            else:
                _fetch(source, git, name)
        except (GitFailed, OSError) as error:
            shutil.rmtree(partial, ignore_errors=True)
            yield sentences.SUBMODULE_FAILED % {"name": display_name(prefix + name), "cause": error}


def fetch_commit(source: Git, name: str, git: Git, commit: str) -> None:
    """Give a commit to the submodule that is checked out under this name. `source` is the workspace's own checkout."""
    own_copy, inside = source.at(Path(source.folder, name)), git.inside if isinstance(git, TrustedGit) else git
    try:
        is_whole = is_checkout(Path(own_copy.folder)) and not (own_copy.own_folder() / "shallow").exists()
        if is_whole and own_copy.commit(commit):
            with temporary_folder() as drafts:
                copy_commits(own_copy, inside, [commit], filter(own_copy.commit, [inside.commit("HEAD")]), drafts)
        elif not inside.commit(commit):
            _download(source, inside, ["fetch", "--quiet", "--no-recurse-submodules", "origin", commit])
        if isinstance(git, TrustedGit):
            git.copy_from_clone(commit)
    except GitFailed as error:
        raise GitFailed(sentences.SUBMODULE_FAILED % {"name": display_name(name), "cause": error}) from None


def _copy(source: Git, partial: Path, commit: str) -> None:
    """Clone the user's own copy, which takes no network and no password, and has commits that were never pushed."""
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
    lend_keys(source, git)
    if (large_files := source.own_folder() / "lfs").is_dir():
        git.run("config", "lfs.storage", str(large_files))
    if not git.commit(commit):
        git.run("fetch", "--quiet", source.folder, commit)
    git.run("checkout", "--quiet", "--detach", commit)


def _fetch(source: Git, git: Git, name: str) -> None:
    """Clone it from its remote. An agent may have written that address, so a sandboxed task fetches it inside."""
    # Unlike --init, this setting writes nothing to the configuration, which the user's checkout shares.
    update = ["-c", "submodule.active=.", "submodule", "--quiet", "update", "--recursive", "--", f":(literal){name}"]
    # A relative address starts from the remote's, and a sandbox's clone has no remote.
    if git.executor != DIRECT and (origin := _origin_of(source)):
        path = git.run(
            "config", "--file=.gitmodules", "--fixed-value", "--name-only", "--get-regexp", r"\.path$", name, ok=(0, 1)
        )
        key = path.removesuffix("path") + "url"
        if path and (url := git.run("config", "--file=.gitmodules", key, ok=(0, 1))).startswith(("./", "../")):
            update = ["-c", f"{key}={_resolve(origin, url)}", *update]
    _download(source, git, update)


def _download(source: Git, git: Git, words: list[str]) -> None:
    if git.executor == DIRECT:
        git.run(*words)
        return
    # It may reach the hosts that the user's own checkout names, which no agent has written.
    own = source.items("config", "--file=.gitmodules", "-z", "--get-regexp", r"\.url$", ok=(0, 1))
    origin, urls = _origin_of(source), [setting.partition("\n")[2] for setting in own]
    reaching = git.executor.reaching(*(origin if url.startswith(("./", "../")) else url for url in urls))
    code, said = run_program(replace(git, executor=reaching), ["git", *words])
    if code != 0:
        raise GitFailed(joined("\n\n", sentences.NO_CREDENTIALS, said))


def _origin_of(source: Git) -> str:
    return without_password(source.run("config", "remote.origin.url", ok=(0, 1)))


def _resolve(origin: str, relative: str) -> str:
    parts = origin.rstrip("/").split("/")
    for part in relative.split("/"):
        parts = parts[:-1] if part == ".." else parts if part == "." else [*parts, part]
    return "/".join(parts)


def without_password(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", url)
