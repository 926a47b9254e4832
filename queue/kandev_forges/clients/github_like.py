"""What Gitea has in common with GitHub, on whose API it was modelled."""

from collections.abc import Iterable, Iterator
from typing import Any

from kandev_forges.calls import Caller
from kandev_forges.clients.answer_fields import seconds, web_address
from kandev_forges.clients.interface import Comment, Issue, Pull
from kandev_forges.models import PullRequest

State = PullRequest.State
VERDICTS = {"APPROVED": "approved", "CHANGES_REQUESTED": "changes_requested", "REQUEST_CHANGES": "changes_requested"}
WRITERS = {"write", "admin", "owner"}


def login_of(user: Any) -> str:
    """Return a user's login, or nothing for an account that was deleted."""
    return str((user or {}).get("login") or "")


def issue_of(issue: Any) -> Issue:
    return Issue(
        number=int(issue["number"]),
        url=web_address(issue["html_url"]),
        title=issue["title"],
        text=issue.get("body") or "",
        author=login_of(issue["user"]),
        is_open=issue["state"] == "open",
        labels=tuple(label["name"] for label in issue["labels"] or ()),
        updated_at=seconds(issue["updated_at"]),
        is_pull=bool(issue.get("pull_request")),
    )


def pull_of(pull: Any) -> Pull:
    head, base = pull["head"], pull["base"]
    # A fork may have been deleted.
    repository = head["repo"] or {"id": None, "full_name": "?"}
    return Pull(
        number=int(pull["number"]),
        url=web_address(pull["html_url"]),
        state=State.MERGED if pull["merged_at"] else State.OPEN if pull["state"] == "open" else State.CLOSED,
        title=pull["title"],
        body=pull["body"] or "",
        author=login_of(pull["user"]),
        branch=head["ref"],
        fork="" if repository["id"] == base["repo"]["id"] else repository["full_name"],
        base=base["ref"],
        head=head["sha"],
        commit=pull["merge_commit_sha"] or "",
        # Gitea never calls a draft mergeable.
        has_conflict=pull["state"] == "open"
        and (pull.get("mergeable_state") == "dirty" or (pull.get("mergeable") is False and not pull.get("draft"))),
    )


def comment_of(kind: str, item: Any, **fields: Any) -> Comment:
    fields = {"at": seconds(item.get("created_at") or item.get("submitted_at"))} | fields
    author, url = login_of(item["user"]), web_address(item["html_url"])
    return Comment(f"{kind}-{item['id']}", author, item.get("body") or "", url=url, **fields)


def review_of(review: Any) -> Comment:
    return comment_of("review", review, verdict="" if review.get("dismissed") else VERDICTS.get(review["state"], ""))


def head_of(branch: str, fork: str) -> str:
    return f"{fork.partition('/')[0]}:{branch}" if fork else branch


def only_issues(items: Iterable[Any], label: str) -> Iterator[Issue]:
    """Filter again, since GitHub lists pull requests too, and Gitea answers an unknown label with every issue."""
    return (issue for issue in map(issue_of, items) if not issue.is_pull and (not label or issue.has_label(label)))


class GitHubLike:
    api: Caller

    def issue(self, number: int) -> Issue:
        return issue_of(self.api.get(f"/issues/{number}"))

    def open(self, branch: str, base: str, title: str, body: str, fork: str = "") -> Pull:
        return pull_of(self.api.post("/pulls", head=head_of(branch, fork), base=base, title=title, body=body))

    def read(self, number: int) -> Pull:
        return pull_of(self.api.get(f"/pulls/{number}"))

    def update_description(self, number: int, body: str) -> None:
        self.api.write("PATCH", f"/pulls/{number}", body=body)

    def _may_open(self, branch: str) -> bool:
        # A branch has nothing to offer itself, so nothing is opened.
        return self.api.allows("POST", "/pulls", json={"head": branch, "base": branch, "title": "Kandev"})
