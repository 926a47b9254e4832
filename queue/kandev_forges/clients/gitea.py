"""Gitea, and Forgejo, which answers alike."""

import re
from collections.abc import Iterator
from dataclasses import replace
from operator import itemgetter
from typing import Any
from urllib.parse import quote, urljoin

from kandev_forges.addresses import site_and_path
from kandev_forges.calls import Caller, ForgeDenied, ForgeUnreachable
from kandev_forges.clients import answer_fields, github_like
from kandev_forges.clients.answer_fields import seconds
from kandev_forges.clients.github_like import WRITERS, GitHubLike, comment_of, login_of, only_issues, review_of
from kandev_forges.clients.interface import Check, Comment, Issue, Labelling, Pull
from kandev_forges.models import Forge

EDIT_TIME = re.compile(r'datetime="([^"]+)"')
ID = itemgetter("value")
JOB_PAGE = re.compile(r"/actions/runs/\d+/jobs/\d+$")


class Gitea(GitHubLike):
    def __init__(self, forge: Forge, pressed: bool) -> None:
        self.site, path = site_and_path(forge)
        self.api = Caller(forge, f"{self.site}/api/v1/repos/{path}", pressed)
        self.pages = self.api.at(f"{self.site}/{path}")

    def missing_permissions(self) -> list[str]:
        if not self.api.allows("GET", ""):
            return ["write:repository"]
        has = {
            "write:repository": self._may_open(self.api.get("")["default_branch"]),
            # No issue has this number.
            "write:issue": self.api.allows("PATCH", "/issues/0", json={}),
        }
        return [name for name, is_granted in has.items() if not is_granted]

    def may_write(self, login: str) -> bool | None:
        if found := self.api.get_if_allowed(f"/collaborators/{quote(login, safe='')}/permission"):
            return found["permission"] in WRITERS
        # Only the repository's admins may ask that. Its assignees are its writers, and the readers in its teams.
        if (assignees := self.api.get_if_allowed("/assignees")) is None:
            return None
        if login.casefold() not in (login_of(user).casefold() for user in assignees):
            return False
        try:
            teams = self.api.get("/teams")
        except ForgeDenied as denied:
            if denied.answered != 405:
                return None
            # It belongs to a user.
            teams = []
        return all((team["units_map"] or {}).get("repo.code") in WRITERS for team in teams) or None

    def issues(self, label: str = "") -> Iterator[Issue]:
        return only_issues(self.api.every("/issues", state="open", type="issues", labels=label or None), label)

    def issue_comments(self, number: int) -> list[Comment]:
        return [comment_of("talk", each) for each in self.api.get(f"/issues/{number}/comments")]

    def labelling(self, issue: Issue, label: str) -> Labelling | None:
        # Without a page it is sent whole. A page may come empty before the last.
        events = sorted(self.api.get(f"/issues/{issue.number}/timeline") or (), key=lambda each: each["id"])
        # A removal has no body.
        added = (each for each in events if each["type"] == "label" and each["body"] and each["label"])
        if not (given := [each for each in added if each["label"]["name"].casefold() == label.casefold()]):
            return None
        event = given[-1]
        titles = (each["old_title"] for each in events if each["type"] == "change_title" and each["id"] > event["id"])
        # Whoever else can edit it can write.
        editors = frozenset([issue.author] if self._may_be_edited(issue, seconds(event["created_at"])) else [])
        return Labelling(str(event["id"]), login_of(event["user"]), next(titles, issue.title), issue.text, editors)

    def _may_be_edited(self, issue: Issue, since: float) -> bool:
        """Ask the page's own list of edits, since the API has none. That takes no token, so only a public one shows."""
        try:
            edits = self.pages.get(f"/issues/{issue.number}/content-history/list", comment_id=0)["results"] or []
            # The first is the issue's creation.
            return any(seconds(EDIT_TIME.findall(edit["name"])[-1]) >= since for edit in sorted(edits, key=ID)[1:])
        except (ForgeDenied, ForgeUnreachable, LookupError, TypeError, ValueError):
            # Any change sets this time, and the label itself may have done so a tick later.
            return issue.updated_at > since + 1

    def candidates(self, branch: str, fork: str = "") -> Iterator[Pull]:
        """List them for every branch, since Gitea cannot filter by one."""
        yield from map(github_like.pull_of, self.api.every("/pulls", state="open"))
        yield from map(github_like.pull_of, self.api.get("/pulls", state="closed", sort="recentupdate", limit=50))

    def checks(self, pull: Pull) -> list[Check]:
        statuses = self.api.every(f"/commits/{pull.head}/status", "statuses", is_linked=False)
        return answer_fields.worst_first(self._check(pull, each) for each in statuses)

    def _check(self, pull: Pull, status: Any) -> Check:
        url = status["target_url"] and urljoin(self.site, status["target_url"])
        job = f"{pull.head} {page[0]}" if (page := JOB_PAGE.search(url or "")) else ""
        return answer_fields.check(
            f"status-{status['id']}", status["context"], status["status"], status["description"], url, job
        )

    def log(self, job: str) -> str:
        """Find the job by its page, whose numbers are not the ids that the API takes."""
        commit, _, page = job.partition(" ")
        runs = self.api.get_if_allowed("/actions/runs", head_sha=commit, limit=50) if job else None
        for run in (runs or {}).get("workflow_runs") or ():
            for each in self.api.every(f"/actions/runs/{run['id']}/jobs", "jobs", is_linked=False):
                if each["html_url"].endswith(page):
                    return answer_fields.plain_end(self.api.end_of(f"/actions/jobs/{each['id']}/logs"))
        return ""

    def comments(self, number: int) -> list[Comment]:
        found = self.issue_comments(number)
        for review in self._reviews(number):
            if review["state"] in ("PENDING", "REQUEST_REVIEW"):
                continue
            found.append(review_of(review))
            if review["comments_count"]:
                found += _line_comments(self.api.get(f"/pulls/{number}/reviews/{review['id']}/comments"))
        return answer_fields.oldest_first(found)

    def _reviews(self, number: int) -> Iterator[Any]:
        return self.api.every(f"/pulls/{number}/reviews", is_linked=False)

    def reply(self, number: int, thread: str, text: str) -> None:
        """Review the same line, since no route adds to a thread."""
        # That would also submit a review that the token's user is still writing.
        if not thread or any(review["state"] == "PENDING" for review in self._reviews(number)):
            self.api.post(f"/issues/{number}/comments", body=text)
            return
        side, line, path = thread.split(":", 2)
        comment = {"path": path, f"{side}_position": int(line), "body": text}
        self.api.post(f"/pulls/{number}/reviews", event="COMMENT", comments=[comment])


def _line_comments(items: list[Any]) -> list[Comment]:
    found, resolved = [], set()
    for each in sorted(items, key=lambda each: each["id"]):
        side, line = ("new", each["position"]) if each["position"] else ("old", each["original_position"])
        thread = f"{side}:{line}:{each['path']}"
        found.append(comment_of("line", each, place=answer_fields.place(each["path"], line), thread=thread))
        # Only a thread's first comment says so.
        if each["resolver"]:
            resolved.add(thread)
    return [replace(each, is_resolved=each.thread in resolved) for each in found]
