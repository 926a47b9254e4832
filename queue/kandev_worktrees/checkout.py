"""Fills a new worktree as the workspace's own folder is filled: decrypted, and after its post-checkout hook."""

from kandev.core.stored_text import joined
from kandev_git.commands import Git, GitFailed
from kandev_git.submodule_checkout import KEYS, lend_keys
from kandev_worktrees import sentences
from kandev_worktrees.hooks import HookRefused, Hooks
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandboxes.clones import add_confined_worktree
from kandev_worktrees.sandboxes.exchange import inside_of


def add_worktree(repository: Git, worktree: Worktree) -> list[str]:
    """Add it, and return a notice for what went wrong but does not keep an agent from working."""
    if worktree.sandboxed:
        add_confined_worktree(repository, worktree)
        return _run_post_checkout(repository, worktree)
    try:
        if (repository.own_folder() / KEYS).is_dir():
            _add_with_keys(repository, worktree)
        else:
            repository.run("worktree", "add", "--quiet", worktree.path, worktree.branch)
    except GitFailed as error:
        if not worktree.is_on_disk:
            raise
        return [sentences.POST_CHECKOUT_FAILED % str(error)]
    return []


def _run_post_checkout(repository: Git, worktree: Worktree) -> list[str]:
    """Run the hook inside the sandbox, with the arguments that `git worktree add` gives it."""
    head = repository.tip(worktree.branch)
    try:
        Hooks.of(worktree).run(inside_of(worktree), "post-checkout", "0" * len(head), head, "1")
    except HookRefused as error:
        return [sentences.POST_CHECKOUT_FAILED % joined("\n\n", sentences.HOOK_IN_SANDBOX, error.details["output"])]
    return []


def _add_with_keys(repository: Git, worktree: Worktree) -> None:
    # Locked until it has its files, as git itself does it. That marks it as half made.
    repository.run("worktree", "add", "--quiet", "--no-checkout", "--lock", worktree.path, worktree.branch)
    git = repository.at(worktree.path)
    lend_keys(repository, git)
    git.run("reset", "--quiet", "--hard", "--no-recurse-submodules")
    repository.run("worktree", "unlock", worktree.path)
    head = git.commit("HEAD")
    git.run("hook", "run", "--ignore-missing", "post-checkout", "--", "0" * len(head), head, "1")
