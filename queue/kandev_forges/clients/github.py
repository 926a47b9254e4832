from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlsplit

from kandev_forges.addresses import site_and_path
from kandev_forges.calls import Caller, ForgeDenied, ForgeRefused
from kandev_forges.clients import answer_fields
from kandev_forges.clients.answer_fields import seconds
from kandev_forges.clients.github_like import WRITERS, GitHubLike, comment_of, login_of, only_issues, pull_of, review_of
from kandev_forges.clients.interface import Check, Comment, Issue, Labelling, Pull
from kandev_forges.models import Forge

# A later version has no `merge_commit_sha`.
HEADERS = {"X-GitHub-Api-Version": "2022-11-28", "Accept": "application/vnd.github+json"}
# GraphQL has no conditional requests, and resolving a thread shows nowhere else.
THREADS_SECONDS = 600
REFUSAL_SECONDS = 3600
THREADS = """query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewThreads(first: 100, after: $after) {
    pageInfo { hasNextPage endCursor }
    nodes { isResolved comments(first: 1) { nodes { fullDatabaseId } } }
} } } }"""
EDITS = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    userContentEdits(first: 100) { nodes { editedAt deletedAt diff editor { login } } }
} } }"""


def api_roots(site: str) -> tuple[str, str]:
    """Return the addresses of a site's REST and GraphQL APIs."""
    host = urlsplit(site).netloc
    if host == "github.com" or host.endswith(".ghe.com"):
        return f"https://api.{host}", f"https://api.{host}/graphql"
    return f"{site}/api/v3", f"{site}/api/graphql"


class GitHub(GitHubLike):
    def __init__(self, forge: Forge, pressed: bool) -> None:
        site, path = site_and_path(forge)
        rest, graphql = api_roots(site)
        self.owner, self.name = path.split("/")
        self.api = Caller(forge, f"{rest}/repos/{path}", pressed, HEADERS)
        self.graph = self.api.at(graphql)

    def missing_permissions(self) -> list[str]:
        branch = self.api.get("")["default_branch"]
        has = {
            "Pull requests (read and write)": self._may_open(branch),
            "Issues (read)": self.api.allows("GET", "/issues"),
            "Commit statuses (read)": self.api.allows("GET", f"/commits/{quote(branch, safe='')}/status"),
            "Actions (read)": self.api.allows("GET", "/actions/runs"),
        }
        return [name for name, is_granted in has.items() if not is_granted]

    def may_write(self, login: str) -> bool | None:
        try:
            found = self.api.get_if_exists(f"/collaborators/{quote(login, safe='')}/permission")
        except ForgeDenied:
            return None
        return found is not None and found["permission"] in WRITERS

    def issues(self, label: str = "") -> Iterator[Issue]:
        return only_issues(self.api.every("/issues", state="open", labels=label or None), label)

    def issue_comments(self, number: int) -> list[Comment]:
        return [comment_of("talk", each) for each in self.api.every(f"/issues/{number}/comments")]

    def labelling(self, issue: Issue, label: str) -> Labelling | None:
        events = sorted(self.api.every(f"/issues/{issue.number}/events"), key=lambda each: each["id"])
        given = [e for e in events if e["event"] == "labeled" and e["label"]["name"].casefold() == label.casefold()]
        if not given:
            return None
        event = given[-1]
        titles = (each["rename"]["from"] for each in events if each["event"] == "renamed" and each["id"] > event["id"])
        text, editors = self._text_at(issue, seconds(event["created_at"]))
        return Labelling(str(event["id"]), login_of(event["actor"]), next(titles, issue.title), text, editors)

    def _text_at(self, issue: Issue, moment: float) -> tuple[str, frozenset[str]]:
        if (found := self._query(EDITS, number=issue.number)) is None:
            # Whoever else can edit it can write.
            return issue.text, frozenset([issue.author] if issue.updated_at > moment + 1 else [])
        edits = found["issue"]["userContentEdits"]["nodes"]
        later = [edit for edit in edits if seconds(edit["editedAt"]) >= moment]
        then = max((edit for edit in edits if edit not in later), key=lambda edit: edit["editedAt"], default=None)
        # Despite its name, `diff` is the whole text of that revision.
        if later and then and not then["deletedAt"] and then["diff"] is not None:
            return then["diff"], frozenset()
        return issue.text, frozenset(login_of(edit["editor"]) for edit in later)

    def _query(self, query: str, **variables: Any) -> Any:
        """Return what GraphQL says of the repository, or None if it refuses, as an older Enterprise Server may."""
        try:
            answer = self.graph.post("", query=query, variables={"owner": self.owner, "name": self.name} | variables)
        except ForgeDenied:
            return None
        if any(error.get("type") in ("RATE_LIMIT", "RATE_LIMITED") for error in answer.get("errors") or ()):
            raise self.api.back_off_for_limit()
        return None if answer.get("errors") else answer["data"]["repository"]

    def candidates(self, branch: str, fork: str = "") -> Iterator[Pull]:
        owner = fork.partition("/")[0] or self.owner
        return map(pull_of, self.api.every("/pulls", state="all", head=f"{owner}:{branch}"))

    def checks(self, pull: Pull) -> list[Check]:
        found = [
            answer_fields.check(
                f"status-{each['id']}", each["context"], each["state"], each["description"], each["target_url"]
            )
            for each in self.api.every(f"/commits/{pull.head}/status", "statuses")
        ]
        runs = self._if_allowed("workflow_runs", "/actions/runs", head_sha=pull.head) or []
        listed = self._if_allowed("check_runs", f"/commits/{pull.head}/check-runs")
        by_suite: dict[int | None, dict[str, Check]] = {}
        for each in sorted(listed or (), key=lambda each: each["id"]):
            by_suite.setdefault((each["check_suite"] or {}).get("id"), {})[each["name"]] = _check_run(each)
        for run in runs:
            jobs = list(by_suite.pop(run["check_suite_id"], {}).values())
            if any(_supersedes(other, run) for other in runs):
                continue
            if listed is None:
                # A fine-grained token cannot call the Checks API.
                jobs = [_job(each) for each in self.api.every(f"/actions/runs/{run['id']}/jobs", "jobs")]
            key = f"workflow-{run['id']}-{run.get('run_attempt', 1)}"
            found += answer_fields.with_whole(
                answer_fields.check(key, run["name"] or "", run["conclusion"], "", run["html_url"]), jobs
            )
        return answer_fields.worst_first([*found, *(each for suite in by_suite.values() for each in suite.values())])

    def _if_allowed(self, key: str, path: str, **query: Any) -> list[Any] | None:
        """List what the token may not be able to read. A refusal is remembered, since each one counts."""
        if self.api.recall(f"refused {key}", REFUSAL_SECONDS):
            return None
        try:
            return list(self.api.every(path, key, **query))
        except ForgeDenied as denied:
            if denied.answered == 403:
                self.api.remember(f"refused {key}", True)
            return None

    def log(self, job: str) -> str:
        kind, _, number = job.partition(":")
        if kind == "job":
            return answer_fields.plain_end(self.api.end_of(f"/actions/jobs/{number}/logs"))
        try:
            notes = self.api.get(f"/check-runs/{number}/annotations") if number else []
        except ForgeRefused:
            return ""
        lines = (f"{answer_fields.place(each['path'], each['start_line'])}: {each['message']}" for each in notes)
        return answer_fields.plain_end("\n".join(lines))

    def comments(self, number: int) -> list[Comment]:
        reviews = {each["id"]: each for each in self.api.every(f"/pulls/{number}/reviews")}
        found = [review_of(each) for each in reviews.values() if each["state"] != "PENDING"]
        lines = list(self.api.every(f"/pulls/{number}/comments"))
        resolved = self._resolved(number, lines) if lines else []
        for each in lines:
            review = reviews.get(each["pull_request_review_id"])
            # The token's user sees their own draft. A review that is not listed was submitted between the two calls.
            if each["pull_request_review_id"] and (review is None or review["state"] == "PENDING"):
                continue
            thread = str(each.get("in_reply_to_id") or each["id"])
            place = answer_fields.place(each["path"], each.get("line") or each.get("original_line"))
            found.append(comment_of("line", each, place=place, thread=thread, is_resolved=thread in resolved))
        return answer_fields.oldest_first([*found, *self.issue_comments(number)])

    def _resolved(self, number: int, lines: list[Any]) -> list[str]:
        """List the first comments of the resolved threads. They are asked for again when there is a new comment."""
        key = f"resolved {number} {len(lines)} {lines[-1]['id']}"
        resolved: list[str] | None = self.api.recall(key, THREADS_SECONDS)
        if resolved is None:
            resolved, after = [], None
            # Each thread has a comment.
            for _page in range(0, len(lines), 100):
                if (found := self._query(THREADS, number=number, after=after)) is None:
                    break
                threads = found["pullRequest"]["reviewThreads"]
                firsts = (each["comments"]["nodes"] for each in threads["nodes"] if each["isResolved"])
                resolved += [str(first[0]["fullDatabaseId"]) for first in firsts if first]
                if not threads["pageInfo"]["hasNextPage"]:
                    break
                after = threads["pageInfo"]["endCursor"]
            self.api.remember(key, resolved)
        return resolved

    def reply(self, number: int, thread: str, text: str) -> None:
        self.api.post(
            f"/pulls/{number}/comments/{thread}/replies" if thread else f"/issues/{number}/comments", body=text
        )


def _supersedes(later: Any, run: Any) -> bool:
    """Tell whether a run replaces another. One for a push and one for the request both count, unless one cancels."""
    is_same = later["event"] == run["event"] or run["conclusion"] == "cancelled"
    return bool(later["workflow_id"] == run["workflow_id"] and later["id"] > run["id"] and is_same)


def _job(job: Any) -> Check:
    # A job is also a check run, with the same id.
    return answer_fields.check(
        f"run-{job['id']}", job["name"], job["conclusion"], "", job["html_url"], f"job:{job['id']}"
    )


def _check_run(run: Any) -> Check:
    output = run["output"]
    text = "\n".join(filter(None, (output["title"], output["summary"], output["text"])))
    is_job = (run["app"] or {}).get("slug") == "github-actions"
    job = f"job:{run['id']}" if is_job else f"annotations:{run['id']}" if output["annotations_count"] else ""
    return answer_fields.check(f"run-{run['id']}", run["name"], run["conclusion"], text, run["html_url"], job)
