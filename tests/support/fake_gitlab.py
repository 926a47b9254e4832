"""A fake of what Kandev asks of GitLab, written from its API's documentation."""

from urllib.parse import unquote

from tests.support.fake_forge import HEAD, Fake, refuse, route

PROJECT = "/api/v4/projects/{id}"
REQUEST = f"{PROJECT}/merge_requests/{{merge_request_iid}}"
ISSUE = f"{PROJECT}/issues/{{issue_iid}}"
PROJECTS = {"1": "team/app", "2": "colleague/app"}
LEVELS = {"team": 40, "colleague": 30, "reporter": 20, "stranger": None}
EDITS = {"text": "changed the description", "title": "<p>changed title from <code>a</code> to <code>b</code></p>"}


def project_id(name):
    found = (int(key) for key, path in PROJECTS.items() if unquote(name).lower() in (key, path))
    return next(found, None) or refuse(404, "404 Project Not Found")


class FakeGitLab(Fake):
    kind = "gitlab"

    def __init__(self, under=""):
        super().__init__(under)
        self.pipeline = None

    def add_pipeline(self, jobs, status, *, commit=HEAD, parents=None, excused=()):
        """`jobs` maps names to statuses. With `parents` it is a pipeline for merged results."""
        made = [
            self.next_event_time("team", name=name, state=word, is_excused=name in excused)
            for name, word in jobs.items()
        ]
        self.pipeline = self.next_event_time("team", jobs=made, status=status, commit=commit, parents=parents)
        return made

    def _issue(self, item):
        fields = {"iid": item.number, "title": item.title, "description": item.text, "author": {"username": item.by}}
        fields |= {"state": "opened" if item.state == "open" else item.state, "labels": item.labels}
        return fields | {"updated_at": [item, *item.events][-1].at, "web_url": f"{self.url}/-/issues/{item.number}"}

    def _pull(self, pull):
        return self._issue(pull) | {
            "web_url": f"{self.url}/-/merge_requests/{pull.number}",
            "source_branch": pull.branch,
            "target_branch": pull.base,
            "source_project_id": 2 if pull.fork else 1,
            "target_project_id": 1,
            "sha": pull.head,
            "merge_commit_sha": pull.commit,
            "squash_commit_sha": None,
            "has_conflicts": pull.has_conflict,
        }

    def _note(self, each, text=None):
        fields = {"id": each.id, "author": {"username": each.by}, "created_at": each.at}
        if text:
            return fields | {"body": text, "system": True}
        if getattr(each, "path", None):
            fields["position"] = {"new_path": each.path, "new_line": each.line}
            fields["resolved"] = (each.first or each).is_resolved
        return fields | {"body": each.text, "system": False}

    def _discussions(self, number):
        item, threads = self.item(number), {}
        for each in item.events:
            if each.kind in EDITS:
                threads[each.id] = [self._note(each, EDITS[each.kind])]
        for each in getattr(item, "reviews", ()):
            if each.text and each.verdict != "PENDING":
                threads[each.id] = [self._note(each)]
        for each in item.comments:
            if not (each.review and each.review.verdict == "PENDING"):
                threads.setdefault((each.first or each).id, []).append(self._note(each))
        return [{"id": f"{key:040x}", "notes": notes} for key, notes in sorted(threads.items())]

    @route("GET /api/v4/users")
    def users(self, username):
        return [{"id": number, "username": name} for number, name in enumerate(LEVELS) if name == username]

    @route(f"GET {PROJECT}")
    def project(self, name):
        key = project_id(name)
        return {"id": key, "path_with_namespace": PROJECTS[str(key)], "default_branch": "main"}

    @route(f"GET {PROJECT}/members/all/{{user_id}}")
    def member(self, name, user):
        return {"access_level": list(LEVELS.values())[int(user)] or refuse(404, "404 Not found")}

    @route(f"GET {PROJECT}/issues")
    def list_issues(self, name, state, labels=None, **paging):
        items = (item for item in reversed(self.issues.values()) if labels in (None, *item.labels))
        return [issue for issue in map(self._issue, items) if issue["state"] == state]

    @route(f"GET {ISSUE}")
    def get_issue(self, name, number):
        return self._issue(self.issues.get(int(number)) or refuse(404, "404 Not found"))

    @route(f"GET {ISSUE}/resource_label_events")
    def label_events(self, name, number, **paging):
        return [
            {"id": e.id, "user": {"username": e.by}, "created_at": e.at, "label": {"name": e.name}, "action": e.kind}
            for e in self.item(number).events
            if e.kind not in EDITS
        ]

    @route(f"GET {ISSUE}/notes")
    def issue_notes(self, name, number, **paging):
        return [note for discussion in reversed(self._discussions(number)) for note in discussion["notes"]]

    @route(f"POST {ISSUE}/notes")
    def add_issue_note(self, name, number, body):
        return self._note(self.comment(number, "team", body))

    @route(f"GET {ISSUE}/discussions")
    def issue_discussions(self, name, number, **paging):
        return self._discussions(number)

    @route(f"GET {PROJECT}/merge_requests")
    def list_pulls(self, name, source_branch, **paging):
        return [self._pull(each) for each in reversed(self.pulls.values()) if each.branch == source_branch]

    @route(f"POST {PROJECT}/merge_requests")
    def open_pull(self, name, source_branch, target_branch, title, description="", target_project_id=None):
        source = project_id(name)
        if (target_project_id or source) != 1 or (source, source_branch) == (1, target_branch):
            refuse(422, "You can't use same project/branch for source and target")
        fork = PROJECTS["2"] if source == 2 else ""
        return self._pull(self.pulls[self.add_pull(source_branch, target_branch, title, description, fork)])

    @route(f"GET {REQUEST}")
    def get_pull(self, name, number):
        pull, run, pipeline = self.pulls.get(int(number)) or refuse(404, "404 Not found"), self.pipeline, None
        states = {each["status"] for each in self.list_statuses(name, pull.head)}
        if run:
            ref = f"refs/merge-requests/{number}/merge" if run.parents else pull.branch
            pipeline = {"id": run.id, "sha": run.commit, "ref": ref, "status": run.status, "source": "push"}
        elif states:
            status = next(each for each in ("pending", "failed", "success") if each in states)
            pipeline = {"id": 1, "sha": pull.head, "ref": pull.branch, "status": status, "source": "external"}
        return self._pull(pull) | {"head_pipeline": pipeline and pipeline | {"project_id": 1, "web_url": self.url}}

    @route(f"PUT {REQUEST}")
    def edit_pull(self, name, number, description):
        self.item(number).text = description
        return self.get_pull(name, number)

    @route(f"GET {REQUEST}/approvals")
    def approvals(self, name, number):
        # Asking for changes later does not take an approval back.
        names = {each.by for each in self.item(number).reviews if each.verdict == "APPROVED"}
        return {"approved_by": [{"user": {"username": each}} for each in sorted(names)]}

    @route(f"GET {REQUEST}/reviewers")
    def reviewers(self, name, number, **paging):
        states = {"APPROVED": "approved", "REQUEST_CHANGES": "requested_changes", "COMMENT": "reviewed"}
        last = {each.by: states.get(each.verdict, "unreviewed") for each in self.item(number).reviews}
        return [{"user": {"username": by}, "state": state} for by, state in last.items()]

    @route(f"GET {REQUEST}/discussions")
    def discussions(self, name, number, **paging):
        return self._discussions(number)

    @route(f"POST {REQUEST}/notes")
    def add_note(self, name, number, body):
        return self._note(self.comment(number, "team", body))

    @route(f"POST {REQUEST}/discussions/{{discussion_id}}/notes")
    def add_reply(self, name, number, discussion, body):
        pull = self.item(number)
        first = next(each for each in [*pull.comments, *pull.reviews] if each.id == int(discussion, 16))
        place = {key: getattr(first, key, None) for key in ("path", "line")}
        return self._note(self.comment(number, "team", body, first=first, **place))

    @route(f"GET {PROJECT}/repository/commits/{{sha}}")
    def commit(self, name, sha):
        return {"id": sha, "parent_ids": self.pipeline.parents}

    @route(f"GET {PROJECT}/repository/commits/{{sha}}/statuses")
    def list_statuses(self, name, sha, **paging):
        return [
            {"id": each.id, "name": each.name, "status": each.state.replace("failure", "failed")}
            | {"description": each.text, "allow_failure": False, "target_url": None}
            for each in {each.name: each for each in self.statuses if each.commit == sha}.values()
        ]

    @route(f"GET {PROJECT}/pipelines/{{pipeline_id}}/jobs")
    def jobs(self, name, number, **paging):
        return [
            {"id": job.id, "name": job.name, "status": job.state, "allow_failure": job.is_excused, "web_url": self.url}
            for job in reversed(self.pipeline.jobs)
        ]

    @route(f"GET {PROJECT}/jobs/{{job_id}}/trace")
    def trace(self, name, number):
        return self.logs.get(int(number)) or refuse(404, "404 Not found")
