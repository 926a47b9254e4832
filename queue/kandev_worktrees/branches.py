"""The branches that a task could be cut from."""

from kandev.core.text import storable
from kandev_execution.executors import DIRECT
from kandev_git.commands import Git
from kandev_tasks.models import Workspace
from kandev_worktrees.repositories import included_in

MOST_BRANCHES = 500


def branch_names(workspace: Workspace) -> list[str]:
    """List them, newest first. A remote's are named without the remote, as `require_branch` takes them."""
    listing = ("for-each-ref", f"--count={MOST_BRANCHES}", "--sort=-committerdate", "--format=%(refname)")
    gits = [Git(each.path, DIRECT) for each in included_in(workspace).values()]
    refs = [ref for git in gits for ref in git.run(*listing, "refs/heads", "refs/remotes").split("\n")]
    names = (ref.split("/", 2 if ref.startswith("refs/heads/") else 3)[-1] for ref in refs)
    return [storable(name) for name in dict.fromkeys(names) if name not in ("", "HEAD")]
