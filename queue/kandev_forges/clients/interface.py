"""What Kandev asks of any forge, and the one shape of the answers. People are named by their logins."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Pull:
    number: int
    url: str
    # One of `PullRequest.State`.
    state: str
    title: str
    body: str
    author: str
    branch: str
    # The path of the repository that has the branch, such as `owner/name`. Blank if that is the forge's own.
    fork: str
    base: str
    head: str
    # What the base got, once it is merged.
    commit: str
    # Gitea also says so while it is still working that out, so ask git before acting on it.
    has_conflict: bool


@dataclass(frozen=True)
class Check:
    # Each run of a check has its own.
    id: str
    name: str
    # passed, failed or pending
    result: str
    text: str = ""
    url: str = ""
    # What `Client.log` takes. Blank if the forge has no log of it.
    job: str = ""


@dataclass(frozen=True)
class Comment:
    """A submitted review, a comment on a line, or one on the whole issue or pull request."""

    id: str
    author: str
    text: str
    # In seconds since 1970, as all times here are. 0 if the forge does not say.
    at: float = 0
    url: str = ""
    # For a review: approved, changes_requested or blank.
    verdict: str = ""
    # A file, or `file:line`.
    place: str = ""
    # What `Client.reply` takes. Blank if it is in no thread.
    thread: str = ""
    is_resolved: bool = False


@dataclass(frozen=True)
class Issue:
    number: int
    url: str
    title: str
    text: str
    author: str
    is_open: bool
    labels: tuple[str, ...]
    updated_at: float
    # GitHub and Gitea number both alike, and answer for a pull request here too.
    is_pull: bool = False

    def has_label(self, label: str) -> bool:
        return label.casefold() in map(str.casefold, self.labels)


@dataclass(frozen=True)
class Labelling:
    """The last time that an issue was given a label."""

    id: str
    by: str
    # The issue's at that time, as far as the forge says.
    title: str
    text: str
    # Those whose later edits may be in them, because it does not say what they replaced.
    editors: frozenset[str]


class Client(Protocol):
    def missing_permissions(self) -> list[str]:
        """Try the token, changing nothing, and name what it lacks in the forge's own words."""

    def may_write(self, login: str) -> bool | None:
        """Tell whether this person may push to the repository. None if the forge will not say."""

    def issue(self, number: int) -> Issue: ...

    def issues(self, label: str = "") -> Iterator[Issue]:
        """List the open issues, or those with this label, newest first."""

    def issue_comments(self, number: int) -> list[Comment]: ...

    def labelling(self, issue: Issue, label: str) -> Labelling | None: ...

    def candidates(self, branch: str, fork: str = "") -> Iterator[Pull]:
        """List pull requests, among which are all those from this branch."""

    def open(self, branch: str, base: str, title: str, body: str, fork: str = "") -> Pull: ...

    def read(self, number: int) -> Pull: ...

    def update_description(self, number: int, body: str) -> None:
        """Replace a pull request's description."""

    def checks(self, pull: Pull) -> list[Check]:
        """List the latest run of each check on its head: the failed ones first, then the pending ones."""

    def log(self, job: str) -> str:
        """Return the end of a job's log as plain text, or nothing if it cannot be had."""

    def comments(self, number: int) -> list[Comment]:
        """List a pull request's reviews and comments, oldest first. A review that is not submitted is left out."""

    def reply(self, number: int, thread: str, text: str) -> None:
        """Post in a thread of a pull request, or with no thread on the request itself. The text is sent as it is."""
