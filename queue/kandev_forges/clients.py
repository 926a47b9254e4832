"""What GitHub, GitLab and Gitea say about a pull request, in one shape. Forgejo answers as Gitea does."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import quote, urlsplit

from django.utils.translation import gettext as _

from kandev_forges.calls import Caller, ForgeUnreachable
from kandev_forges.models import Forge, PullRequest

State = PullRequest.State
PASSED = {"success", "neutral", "skipped", "warning"}
FAILED = {"failure", "failed", "error", "timed_out", "cancelled", "canceled", "action_required", "startup_failure"}
VERDICTS = {"APPROVED": "approved", "CHANGES_REQUESTED": "changes_requested", "REQUEST_CHANGES": "changes_requested"}
LONGEST_TEXT = 4000


@dataclass(frozen=True)
class Pull:
    number: int
    url: str
    state: str
    branch: str
    body: str
    head: str
    # What the base got, once it is merged.
    commit: str


@dataclass(frozen=True)
class Note:
    """A check, a review or a comment."""

    id: str
    # The check's name, or the author's.
    name: str
    # For a check: passed, failed or pending. For a review: approved, changes_requested or blank.
    result: str
    text: str
    # A check's address, or a comment's file and line.
    place: str = ""


class Client(Protocol):
    def candidates(self, branch: str) -> Iterator[Pull]:
        """List pull requests, among which are all those from this branch."""

    def open(self, branch: str, base: str, title: str, body: str) -> Pull: ...

    def read(self, number: int) -> Pull: ...

    def checks(self, commit: str) -> Iterator[Note]: ...

    def reviews(self, number: int) -> Iterator[Note]:
        """List the reviews and comments, with verdicts oldest first."""

    def issue(self, number: int) -> tuple[str, str]:
        """Return its title and text."""


def _check(key: str, name: str, word: str | None, text: str | None, url: str | None) -> Note:
    result = "passed" if word in PASSED else "failed" if word in FAILED else "pending"
    return Note(key, name, result, (text or "")[:LONGEST_TEXT], url or "")


def _remark(key: str, author: str, text: str | None, path: str | None = "", line: Any = 0, result: str = "") -> Note:
    return Note(key, author, result, (text or "")[:LONGEST_TEXT], f"{path}:{line}" if path and line else path or "")


class GitHubLike:
    """What Gitea has in common with the API that it was modelled on."""

    api: Caller

    def open(self, branch: str, base: str, title: str, body: str) -> Pull:
        return self._pull(self.api.post("/pulls", head=branch, base=base, title=title, body=body))

    def read(self, number: int) -> Pull:
        return self._pull(self.api.get(f"/pulls/{number}"))

    def issue(self, number: int) -> tuple[str, str]:
        issue = self.api.get(f"/issues/{number}")
        return issue["title"], issue["body"] or ""

    def _pull(self, pull: Any) -> Pull:
        state = State.MERGED if pull["merged_at"] else State.OPEN if pull["state"] == "open" else State.CLOSED
        head, commit = pull["head"], pull["merge_commit_sha"] or ""
        return Pull(pull["number"], pull["html_url"], state, head["ref"], pull["body"] or "", head["sha"], commit)

    def _statuses(self, commit: str, word: str) -> Iterator[Note]:
        for each in self.api.every(f"/commits/{commit}/status", "statuses"):
            yield _check(f"status-{each['id']}", each["context"], each[word], each["description"], each["target_url"])

    def _review(self, review: Any) -> Note:
        verdict = "" if review.get("dismissed") else VERDICTS.get(review["state"], "")
        return _remark(f"review-{review['id']}", self._author(review), review["body"], result=verdict)

    def _talk(self, number: int) -> Iterator[Note]:
        for each in self.api.every(f"/issues/{number}/comments"):
            yield _remark(f"talk-{each['id']}", self._author(each), each["body"])

    def _author(self, item: Any) -> str:
        return str((item["user"] or {}).get("login", ""))


class GitHub(GitHubLike):
    def __init__(self, forge: Forge) -> None:
        parts = urlsplit(forge.url)
        root = "https://api.github.com" if parts.netloc == "github.com" else f"{parts.scheme}://{parts.netloc}/api/v3"
        self.api, self.owner = Caller(forge, f"{root}/repos{parts.path}", "Bearer"), parts.path.split("/")[1]

    def candidates(self, branch: str) -> Iterator[Pull]:
        return map(self._pull, self.api.every("/pulls", state="all", head=f"{self.owner}:{branch}"))

    def checks(self, commit: str) -> Iterator[Note]:
        yield from self._statuses(commit, "state")
        for run in self.api.every(f"/commits/{commit}/check-runs", "check_runs"):
            text = "\n".join(filter(None, (run["output"]["title"], run["output"]["summary"])))
            yield _check(f"run-{run['id']}", run["name"], run["conclusion"], text, run["html_url"])

    def reviews(self, number: int) -> Iterator[Note]:
        yield from (
            self._review(each) for each in self.api.every(f"/pulls/{number}/reviews") if each["state"] != "PENDING"
        )
        for each in self.api.every(f"/pulls/{number}/comments"):
            yield _remark(f"line-{each['id']}", self._author(each), each["body"], each["path"], each.get("line"))
        yield from self._talk(number)


class Gitea(GitHubLike):
    def __init__(self, forge: Forge) -> None:
        # It may be served under a path.
        site, owner, name = forge.url.rsplit("/", 2)
        self.api = Caller(forge, f"{site}/api/v1/repos/{owner}/{name}", "token")

    def candidates(self, branch: str) -> Iterator[Pull]:
        """List them for every branch, since Gitea cannot filter by one."""
        yield from map(self._pull, self.api.every("/pulls", state="open"))
        yield from map(self._pull, self.api.get("/pulls", state="closed", sort="recentupdate", limit=50))

    def checks(self, commit: str) -> Iterator[Note]:
        return self._statuses(commit, "status")

    def reviews(self, number: int) -> Iterator[Note]:
        for review in self.api.every(f"/pulls/{number}/reviews"):
            if review["state"] == "PENDING":
                continue
            yield self._review(review)
            for each in (
                self.api.get(f"/pulls/{number}/reviews/{review['id']}/comments") if review["comments_count"] else ()
            ):
                yield _remark(f"line-{each['id']}", self._author(each), each["body"], each["path"], each["position"])
        yield from self._talk(number)


class GitLab:
    def __init__(self, forge: Forge) -> None:
        parts = urlsplit(forge.url)
        project = quote(parts.path.strip("/"), safe="")
        self.api = Caller(forge, f"{parts.scheme}://{parts.netloc}/api/v4/projects/{project}", "Bearer")

    def candidates(self, branch: str) -> Iterator[Pull]:
        return map(self._pull, self.api.every("/merge_requests", source_branch=branch))

    def open(self, branch: str, base: str, title: str, body: str) -> Pull:
        fields = {"source_branch": branch, "target_branch": base, "title": title, "description": body}
        return self._pull(self.api.post("/merge_requests", **fields))

    def read(self, number: int) -> Pull:
        return self._pull(self.api.get(f"/merge_requests/{number}"))

    def checks(self, commit: str) -> Iterator[Note]:
        for each in self.api.every(f"/repository/commits/{commit}/statuses"):
            excused = each["status"] == "manual" or (each["status"] == "failed" and each["allow_failure"])
            word = "skipped" if excused else each["status"]
            yield _check(f"status-{each['id']}", each["name"], word, each["description"], each["target_url"])

    def reviews(self, number: int) -> Iterator[Note]:
        for each in self.api.get(f"/merge_requests/{number}/approvals")["approved_by"]:
            yield _remark(f"review-{each['user']['id']}", each["user"]["username"], "", result="approved")
        for note in self.api.every(f"/merge_requests/{number}/notes", sort="asc"):
            if not note["system"] and not note.get("resolved"):
                at = note.get("position") or {}
                author = note["author"]["username"]
                yield _remark(f"note-{note['id']}", author, note["body"], at.get("new_path"), at.get("new_line"))

    def issue(self, number: int) -> tuple[str, str]:
        issue = self.api.get(f"/issues/{number}")
        return issue["title"], issue["description"] or ""

    def _pull(self, pull: Any) -> Pull:
        state = {"merged": State.MERGED, "closed": State.CLOSED}.get(pull["state"], State.OPEN)
        # A fast-forward has neither of the first two.
        head = pull["sha"] or ""
        commit = pull["merge_commit_sha"] or pull["squash_commit_sha"] or head
        return Pull(pull["iid"], pull["web_url"], state, pull["source_branch"], pull["description"] or "", head, commit)


@contextmanager
def talking_to(forge: Forge) -> Iterator[Client]:
    clients: dict[str, Any] = {Forge.Kind.GITHUB: GitHub, Forge.Kind.GITLAB: GitLab, Forge.Kind.GITEA: Gitea}
    try:
        yield clients[forge.kind](forge)
    except (LookupError, TypeError, AttributeError):
        # As from a forge of another kind.
        raise ForgeUnreachable(_("%s gave no answer that could be read.") % forge.url) from None
