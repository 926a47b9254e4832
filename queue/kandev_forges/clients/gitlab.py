import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from kandev_forges.addresses import site_and_path
from kandev_forges.calls import Caller, ForgeDenied
from kandev_forges.clients import answer_fields
from kandev_forges.clients.answer_fields import seconds
from kandev_forges.clients.interface import Check, Comment, Issue, Labelling, Pull
from kandev_forges.models import Forge, PullRequest

State = PullRequest.State
DEVELOPER = 30
# How a system note tells of an edit. These are in English for every user.
EDIT = re.compile(r"(<p>)?changed (the description|title from)")


class GitLab:
    def __init__(self, forge: Forge, pressed: bool) -> None:
        site, path = site_and_path(forge)
        self.url = f"{site}/{path}"
        self.site = Caller(forge, f"{site}/api/v4", pressed)
        self.api = self._project(path)

    def _project(self, path_or_id: str | int) -> Caller:
        return self.site.at(f"{self.site.root}/projects/{quote(str(path_or_id), safe='')}")

    def missing_permissions(self) -> list[str]:
        if not self.api.allows("GET", ""):
            return ["api"]
        branch = self.api.get("").get("default_branch") or "main"
        # A branch has nothing to offer itself, so nothing is opened.
        nothing = {"source_branch": branch, "target_branch": branch, "title": "Kandev"}
        if self.api.allows("POST", "/merge_requests", json=nothing):
            return []
        # Somebody with a lower role can still open them from a fork. No issue has this number.
        return [] if self.api.allows("POST", "/issues/0/notes", json={"body": "Kandev"}) else ["api"]

    def may_write(self, login: str) -> bool | None:
        try:
            users = self.site.get_if_exists("/users", username=login)
            member = self.api.get_if_exists(f"/members/all/{int(users[0]['id'])}") if users else None
        except ForgeDenied:
            return None
        return member is not None and member["access_level"] >= DEVELOPER

    def issue(self, number: int) -> Issue:
        return _issue(self.api.get(f"/issues/{number}"))

    def issues(self, label: str = "") -> Iterator[Issue]:
        found = map(_issue, self.api.every("/issues", state="opened", labels=label or None))
        # `Any` and `None` are not names here.
        return (issue for issue in found if not label or issue.has_label(label))

    def issue_comments(self, number: int) -> list[Comment]:
        return answer_fields.oldest_first(self._discussions(f"issues/{number}"))

    def labelling(self, issue: Issue, label: str) -> Labelling | None:
        events = self.api.every(f"/issues/{issue.number}/resource_label_events")
        added = (each for each in events if each["action"] == "add" and each["label"])
        if not (given := [each for each in added if each["label"]["name"].casefold() == label.casefold()]):
            return None
        event = max(given, key=lambda each: each["id"])
        editors = frozenset(
            _name(note["author"])
            for note in self.api.every(f"/issues/{issue.number}/notes")
            if note["system"]
            and EDIT.match(note["body"])
            and seconds(note["created_at"]) >= seconds(event["created_at"])
        )
        return Labelling(str(event["id"]), _name(event["user"]), issue.title, issue.text, editors)

    def candidates(self, branch: str, fork: str = "") -> Iterator[Pull]:
        return map(self._pull, self.api.every("/merge_requests", source_branch=branch))

    def open(self, branch: str, base: str, title: str, body: str, fork: str = "") -> Pull:
        fields = {"source_branch": branch, "target_branch": base, "title": title, "description": body}
        if not fork:
            return self._pull(self.api.post("/merge_requests", **fields))
        target = self.api.get("")["id"]
        return self._pull(self._project(fork).post("/merge_requests", target_project_id=target, **fields))

    def read(self, number: int) -> Pull:
        return self._pull(self.api.get(f"/merge_requests/{number}"))

    def update_description(self, number: int, body: str) -> None:
        self.api.write("PUT", f"/merge_requests/{number}", description=body)

    def _pull(self, pull: Any) -> Pull:
        source, fork, head = pull["source_project_id"], "", pull["sha"] or ""
        if source != pull["target_project_id"]:
            # It may be private, or deleted.
            fork = ((source and self._project(source).get_if_allowed("")) or {}).get("path_with_namespace", "?")
        return Pull(
            number=int(pull["iid"]),
            url=answer_fields.web_address(pull["web_url"]),
            state={"merged": State.MERGED, "closed": State.CLOSED}.get(pull["state"], State.OPEN),
            title=pull["title"],
            body=pull["description"] or "",
            author=_name(pull["author"]),
            branch=pull["source_branch"],
            fork=fork,
            base=pull["target_branch"],
            head=head,
            # A fast-forward has neither of the first two.
            commit=pull["merge_commit_sha"] or pull["squash_commit_sha"] or head,
            has_conflict=pull["state"] == "opened" and bool(pull.get("has_conflicts")),
        )

    def checks(self, pull: Pull) -> list[Check]:
        pipeline = self.api.get(f"/merge_requests/{pull.number}").get("head_pipeline")
        if not pipeline:
            return []
        project = self._project(pipeline["project_id"])
        whole = answer_fields.check(
            f"pipeline-{pipeline['id']}", "Pipeline", pipeline["status"], "", pipeline["web_url"]
        )
        try:
            commit = f"/repository/commits/{pipeline['sha']}"
            # One for merged results runs on a temporary merge. Any other is still that of the push before.
            if pipeline["sha"] != pull.head and not (
                pipeline["ref"].endswith(("/merge", "/train")) and pull.head in project.get(commit)["parent_ids"]
            ):
                return []
            is_external = pipeline.get("source") == "external"
            jobs = list(project.every(f"{commit}/statuses" if is_external else f"/pipelines/{pipeline['id']}/jobs"))
        except ForgeDenied:
            # It ran in a private fork.
            return [whole]
        latest = {job["name"]: job for job in sorted(jobs, key=lambda job: job["id"])}.values()
        found = [_check(job, "" if is_external else f"{pipeline['project_id']}:{job['id']}") for job in latest]
        return answer_fields.worst_first(answer_fields.with_whole(whole, found))

    def log(self, job: str) -> str:
        project, _, number = job.partition(":")
        return answer_fields.plain_end(self._project(project).end_of(f"/jobs/{number}/trace")) if job else ""

    def comments(self, number: int) -> list[Comment]:
        route = f"/merge_requests/{number}"
        verdicts = {_name(each["user"]): "approved" for each in self.api.get(f"{route}/approvals")["approved_by"]}
        for each in self.api.get_if_allowed(f"{route}/reviewers", per_page=100) or ():
            if each["state"] == "requested_changes":
                verdicts[_name(each["user"])] = "changes_requested"
        reviews = [Comment(f"review-{name}-{verdict}", name, "", verdict=verdict) for name, verdict in verdicts.items()]
        return answer_fields.oldest_first([*reviews, *self._discussions(f"merge_requests/{number}")])

    def _discussions(self, subject: str) -> Iterator[Comment]:
        for discussion in self.api.every(f"/{subject}/discussions"):
            for note in discussion["notes"]:
                # An internal note is hidden from guests, who could read it in the agent's reply.
                if note["system"] or note.get("internal") or note.get("confidential"):
                    continue
                at = note.get("position") or {}
                yield Comment(
                    id=f"note-{note['id']}",
                    author=_name(note["author"]),
                    text=note["body"] or "",
                    at=seconds(note["created_at"]),
                    url=f"{self.url}/-/{subject}#note_{note['id']}",
                    place=answer_fields.place(
                        at.get("new_path") or at.get("old_path"), at.get("new_line") or at.get("old_line")
                    ),
                    thread=discussion["id"],
                    is_resolved=bool(note.get("resolved")),
                )

    def reply(self, number: int, thread: str, text: str) -> None:
        where = f"/discussions/{quote(thread, safe='')}" if thread else ""
        self.api.post(f"/merge_requests/{number}{where}/notes", body=text)


def _name(user: Any) -> str:
    return str((user or {}).get("username") or "")


def _issue(issue: Any) -> Issue:
    return Issue(
        number=int(issue["iid"]),
        url=answer_fields.web_address(issue["web_url"]),
        title=issue["title"],
        text=issue["description"] or "",
        author=_name(issue["author"]),
        is_open=issue["state"] == "opened",
        labels=tuple(issue["labels"]),
        updated_at=seconds(issue["updated_at"]),
    )


def _check(job: Any, log: str) -> Check:
    word = "skipped" if job["status"] == "failed" and job["allow_failure"] else job["status"]
    text, url = job.get("description") or job.get("failure_reason"), job.get("web_url") or job.get("target_url")
    return answer_fields.check(f"status-{job['id']}", job["name"], word, text, url, log)
