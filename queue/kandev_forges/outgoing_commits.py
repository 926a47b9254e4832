"""Which commits a push may publish: the task's own work, as Changes shows it, and nothing else."""

import mmap
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field

from kandev.core.errors import Conflict
from kandev_forges import sentences
from kandev_forges.forge_text import inert
from kandev_forges.secret_masking import credentials, without_secrets
from kandev_git.commands import Git
from kandev_worktrees.changes import squashed
from kandev_worktrees.merges import CannotMerge, MergeConflict, merge_commits, write_commit
from kandev_worktrees.models import Worktree
from kandev_worktrees.remotes import Remote

# A shorter one, such as a test database's password, may be an ordinary word of the code.
SHORTEST_SECRET = 16


class UnpublishedBase(Conflict):
    code = "unpublished_base"


class HoldsSecret(Conflict):
    code = "holds_secret"
    message = sentences.HOLDS_SECRET


@dataclass(frozen=True)
class Published:
    """What the remotes have, just fetched. A commit is blank if there is no such branch."""

    # Where the base comes from.
    remote: Remote
    base: str
    branch: str

    def excluded(self) -> list[str]:
        return [f"^{commit}" for commit in (self.base, self.branch) if commit]


@dataclass(frozen=True)
class Outgoing:
    commit: str
    # The base's own commits that it no longer holds, for display.
    left_out: list[str] = field(default_factory=list)


def build_outgoing(
    git: Git, worktree: Worktree, work: str, published: Published, message: str, typed: Collection[str]
) -> Outgoing:
    """Return the commit to push: the task's own, or else its changes as one new commit on what is published.

    That is needed if it stands on commits that the remote's base lacks: the local base's own, or the task's earlier
    ones, which were squashed. It is also needed if the forge would act on the message of a commit that is not `typed`.
    """
    local = git.tip(worktree.base_branch)
    earlier = squashed(git, worktree, local, work)
    fork = git.run("merge-base", work, local, *earlier, ok=(0, 1))
    if not published.base:
        _require_known(worktree, fork, published.remote)
        return Outgoing(work)
    was_squashed = any(git.has(commit, fork) for commit in earlier)
    is_public = git.has(published.base, fork) or (git.has(published.branch, fork) and not was_squashed)
    if is_public and not _has_active_messages(git, work, published, typed):
        return Outgoing(work)
    refusal = UnpublishedBase(
        sentences.NEEDS_LOCAL_BASE % {"base": worktree.base_branch, "remote": published.remote.name}
    )
    onto = git.run("merge-base", published.base, work, *([] if is_public else [local]), ok=(0, 1))
    if not (fork and onto):
        raise refusal
    files = work
    if not is_public:
        # With the fork as its parent, git takes for the task's changes exactly those that Changes shows.
        stand_in = git.write_scratch_commit(f"{onto}^{{tree}}", fork)
        try:
            files = merge_commits(git, worktree, stand_in, work, message)
        except MergeConflict:
            raise refusal from None
        except CannotMerge:
            raise Conflict(sentences.NOTHING_NEW) from None
    # What the remote's branch has stays in the history, since a push is never forced.
    parents = git.run("merge-base", "--independent", *filter(None, (published.branch, onto))).split()
    left_out = [] if is_public else git.subjects(fork, *published.excluded(), *(f"^{each}" for each in earlier))
    return Outgoing(write_commit(git, f"{files}^{{tree}}", message, *parents), left_out)


def _require_known(worktree: Worktree, fork: str, remote: Remote) -> None:
    """Refuse a base that the remote lacks, unless another of its branches has those commits, or it has none at all."""
    if fork and remote.git.run("for-each-ref", "--count=1", "--contains", fork, remote.tracking("")):
        return
    if remote.call("ls-remote", "--heads", "--", remote.name):
        raise no_remote_base(worktree, remote)


def no_remote_base(worktree: Worktree, remote: Remote) -> UnpublishedBase:
    return UnpublishedBase(sentences.NO_REMOTE_BASE % {"base": worktree.base_branch, "remote": remote.name})


def messages_of(git: Git, *revisions: str) -> dict[str, str]:
    items = git.items("log", "--no-show-signature", "-z", "--format=%H %B", *revisions, "--")
    return {commit: text for commit, _space, text in (item.partition(" ") for item in items)}


def _has_active_messages(git: Git, work: str, published: Published, typed: Collection[str]) -> bool:
    listed = messages_of(git, work, *published.excluded())
    messages = "\n".join(text for commit, text in listed.items() if commit not in typed)
    return inert(without_secrets(messages)) != messages


def refuse_secrets(git: Git, commit: str, published: Published) -> None:
    """Refuse commits that would publish one of Kandev's own secrets, even if a later one removes it."""
    secrets = [each.encode(errors="replace") for each in credentials() if len(each) >= SHORTEST_SECRET]
    log = ("log", "--no-show-signature", "--patch", "--cc", "--text", "--no-textconv", "--no-ext-diff", "--unified=0")
    with tempfile.TemporaryFile() as patches:
        git.run(*log, "--root", "--no-color", "--format=fuller", commit, *published.excluded(), "--", into=patches)
        if patches.seek(0, 2):
            with mmap.mmap(patches.fileno(), 0, access=mmap.ACCESS_READ) as text:
                if any(_is_added(text, secret) for secret in secrets):
                    raise HoldsSecret


def _is_added(patches: mmap.mmap, secret: bytes) -> bool:
    """Look outside removed lines and hunks' headings, or a key that has leaked could never be taken out."""
    at = -1
    while (at := patches.find(secret, at + 1)) >= 0:
        line = patches.rfind(b"\n", 0, at) + 1
        if patches[line : line + 1] not in (b"-", b"@"):
            return True
    return False
