"""Git over the network, from the workspace's own repository and with the server's own credentials."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from kandev.core.errors import Conflict
from kandev.core.text import new_id
from kandev_execution import processes
from kandev_execution.executors import DIRECT
from kandev_git.commands import Git, GitFailed, GitKilled
from kandev_worktrees import sentences
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandboxes.exchange import outside_of

NETWORK_SECONDS = 120
GLANCE_SECONDS = 10
# These would ask for a password in a window, even with no terminal.
NO_PROMPTS = {"SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}


class NoRemote(Conflict):
    code = "no_remote"


@dataclass(frozen=True)
class Remote:
    git: Git
    name: str

    def call(self, *words: str, seconds: float = 0, spent: float = 0, ok: tuple[int, ...] = (0,)) -> str:
        token, seconds = new_id(), seconds or NETWORK_SECONDS
        git = replace(self.git, seconds=max(seconds - spent, 0.1))
        mark = {processes.MARK: processes.environment(token, {})[processes.MARK]}
        try:
            return git.having(**NO_PROMPTS, **mark).run(*words, ok=ok)
        except GitKilled:
            # Git's ssh or credential helper would otherwise keep running.
            processes.end_family(token)
            raise GitFailed(sentences.REMOTE_TIMED_OUT % {"remote": self.name, "number": math.ceil(seconds)}) from None

    def tracking(self, branch: str) -> str:
        return f"refs/remotes/{self.name}/{branch}"

    def fetch(self, branch: str, seconds: float = 0) -> str:
        """Fetch the branch and return its commit, or "" if the remote has no such branch. The time is for it all."""
        ref, tracking, began = f"refs/heads/{branch}", self.tracking(branch), time.monotonic()
        listed = self.call("ls-remote", "--", self.name, ref, seconds=seconds).split()
        if ref not in listed:
            return ""
        if (theirs := listed[listed.index(ref) - 1]) == self.git.commit(tracking):
            return theirs
        words = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--", self.name)
        try:
            self.call(*words, f"+{ref}:{tracking}", seconds=seconds, spent=time.monotonic() - began)
        except GitFailed:
            # Of two tasks that fetch at once, one may find the ref moved under it.
            if self.git.commit(tracking) != theirs:
                raise
        return self.git.commit(tracking)


def _repository_of(worktree: Worktree) -> Git:
    return outside_of(worktree) if worktree.sandboxed else Git(worktree.repository_path, DIRECT)


def remote_of(worktree: Worktree, base: str = "") -> Remote | None:
    return remote_in(_repository_of(worktree), base or worktree.base_branch)


def remote_in(git: Git, base: str) -> Remote | None:
    """Find where the base comes from: the remote that it follows, else origin, else the only one."""
    names = git.ask_settings("remote").split()
    followed = names and git.run("config", f"branch.{base}.remote", ok=(0, 1))
    name = next((each for each in (followed, "origin", *names[: len(names) == 1]) if each in names), None)
    return Remote(git, str(name)) if name else None


def upstream_of(worktree: Worktree) -> list[str]:
    """List the base's commit on its remote as last fetched, if any. Like the base's own, it is not the task's work."""
    remote = remote_of(worktree) if worktree.base_branch else None
    return remote.git.commit(remote.tracking(worktree.base_branch)).split() if remote else []


def required_remote(worktree: Worktree) -> Remote:
    remote = remote_of(worktree)
    if remote is None:
        raise NoRemote(sentences.NO_REMOTE)
    return remote


def push_remote(worktree: Worktree) -> Remote:
    """Find where `git push` would send the task's branch, which has its base's settings unless it has its own."""
    git = _repository_of(worktree)
    if worktree.task and worktree.task.continued_remote:
        return Remote(git, worktree.task.continued_remote)
    own, base = f"branch.{worktree.branch}", f"branch.{worktree.base_branch}"
    for setting in (f"{own}.pushRemote", f"{base}.pushRemote", "remote.pushDefault"):
        if name := git.run("config", setting, ok=(0, 1)):
            # The next choice could be upstream, which this setting is there to avoid.
            if name not in git.run("remote").split():
                raise NoRemote(sentences.BAD_REMOTE_SETTING % setting)
            return Remote(git, name)
    return required_remote(worktree)


def fetch_and_count_behind(worktree: Worktree) -> int | None:
    """Fetch, and count the commits that the base lacks. None if it has no remote. Offline, use the last fetch."""
    remote, base = remote_of(worktree), worktree.base_branch
    if remote is None or not remote.git.tip(base):
        return None
    with suppress(GitFailed):
        remote.fetch(base, GLANCE_SECONDS)
    theirs = remote.git.commit(remote.tracking(base))
    return int(remote.git.run("rev-list", "--count", theirs, f"^refs/heads/{base}", "--")) if theirs else None
