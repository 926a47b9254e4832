"""A fake of what Kandev asks of GitHub. `github_description.py` holds it to GitHub's own OpenAPI description."""

from tests.support.fake_forge import HEAD, Fake, refuse, route

REPO = "/api/v3/repos/{owner}/{repo}"
STATES = {"REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}
ACTIONS = "github-actions"


class FakeGitHub(Fake):
    kind = "github"

    def __init__(self):
        super().__init__()
        self.runs = []

    def answer(self, method, path, *rest):
        is_elsewhere = path.startswith("/api/v3") and not f"{path}/".lower().startswith("/api/v3/repos/team/app/")
        return super().answer(method, "/" if is_elsewhere else path, *rest)

    def add_run(self, jobs, *, workflow=1, event="pull_request", conclusion="success", app=ACTIONS, commit=HEAD):
        """`jobs` maps names to conclusions. A run of another app is only a suite of check runs."""
        made = [self.next_event_time("team", name=name, conclusion=word) for name, word in jobs.items()]
        fields = {"workflow": workflow, "event": event, "conclusion": conclusion, "app": app, "commit": commit}
        self.runs.append(self.next_event_time("team", jobs=made, **fields))
        return made

    def _said(self, each, **fields):
        return {"id": each.id, "user": {"login": each.by}, "body": each.text, "html_url": self.url} | fields

    def _issue(self, item):
        fields = {"number": item.number, "title": item.title, "state": "open" if item.state == "open" else "closed"}
        fields |= {"labels": [{"name": name} for name in item.labels], "updated_at": [item, *item.events][-1].at}
        fields |= {"pull_request": {"html_url": self.url}} if item.number in self.pulls else {}
        return self._said(item, **fields, html_url=f"{self.url}/issues/{item.number}")

    def _pull(self, pull):
        own, fork = {"id": 1, "full_name": "team/app"}, {"id": 2, "full_name": pull.fork}
        return self._said(
            pull,
            number=pull.number,
            title=pull.title,
            html_url=f"{self.url}/pull/{pull.number}",
            state="open" if pull.state == "open" else "closed",
            merged_at=pull.at if pull.state == "merged" else None,
            merge_commit_sha=pull.commit,
            head={"ref": pull.branch, "sha": pull.head, "repo": fork if pull.fork else own},
            base={"ref": pull.base, "repo": own},
        )

    def _line(self, each):
        fields = {"path": each.path, "original_line": each.line, "created_at": each.at}
        fields |= {} if each.is_outdated else {"line": each.line}
        fields |= {"in_reply_to_id": each.first.id} if each.first else {}
        return self._said(each, **fields, pull_request_review_id=each.review and each.review.id)

    @route(f"GET {REPO}")
    def repository(self, *names):
        return {"id": 1, "default_branch": "main"}

    @route(f"GET {REPO}/collaborators/{{username}}/permission")
    def permission(self, owner, repo, login):
        return {"permission": "write" if login in self.WRITERS else "read"}

    @route(f"GET {REPO}/issues")
    def list_issues(self, *names, state="open", labels=None, **paging):
        items = sorted((self.issues | self.pulls).values(), key=lambda item: -item.number)
        return [self._issue(item) for item in items if item.state == state and labels in (None, *item.labels)]

    @route(f"GET {REPO}/issues/{{issue_number}}")
    def get_issue(self, owner, repo, number):
        return self._issue(self.item(number))

    @route(f"GET {REPO}/issues/{{issue_number}}/events")
    def events(self, owner, repo, number, **paging):
        def shown(each):
            if each.kind == "title":
                return {"event": "renamed", "rename": {"from": each.old, "to": each.new}}
            return {"event": "labeled" if each.kind == "add" else "unlabeled", "label": {"name": each.name}}

        events = (each for each in self.item(number).events if each.kind != "text")
        return [{"id": each.id, "actor": {"login": each.by}, "created_at": each.at} | shown(each) for each in events]

    @route(f"GET {REPO}/issues/{{issue_number}}/comments")
    def talk(self, owner, repo, number, **paging):
        return [self._said(each, created_at=each.at) for each in self.item(number).comments if not each.path]

    @route(f"POST {REPO}/issues/{{issue_number}}/comments")
    def add_talk(self, owner, repo, number, body):
        return self._said(self.comment(number, "team", body))

    @route(f"GET {REPO}/pulls")
    def list_pulls(self, *names, head, **rest):
        pulls = reversed(self.pulls.values())
        return [self._pull(each) for each in pulls if f"{each.fork.partition('/')[0] or 'team'}:{each.branch}" == head]

    @route(f"POST {REPO}/pulls")
    def open_pull(self, *names, head, base, title, body=""):
        if head == base:
            refuse(422, "Validation Failed")
        owner, _, branch = head.rpartition(":")
        return self._pull(self.pulls[self.add_pull(branch, base, title, body, owner and f"{owner}/app")])

    @route(f"GET {REPO}/pulls/{{pull_number}}")
    def get_pull(self, owner, repo, number):
        pull = self.pulls.get(int(number)) or refuse(404, "Not Found")
        state = "dirty" if pull.has_conflict else "clean"
        return self._pull(pull) | {"mergeable": not pull.has_conflict, "mergeable_state": state}

    @route(f"PATCH {REPO}/pulls/{{pull_number}}")
    def edit_pull(self, owner, repo, number, body):
        self.item(number).text = body
        return self.get_pull(owner, repo, number)

    @route(f"GET {REPO}/pulls/{{pull_number}}/reviews")
    def reviews(self, owner, repo, number, **paging):
        reviews = self.item(number).reviews
        return [self._said(e, state=STATES.get(e.verdict, e.verdict), submitted_at=e.at) for e in reviews]

    @route(f"GET {REPO}/pulls/{{pull_number}}/comments")
    def lines(self, owner, repo, number, **paging):
        return [self._line(each) for each in self.item(number).comments if each.path]

    @route(f"POST {REPO}/pulls/{{pull_number}}/comments/{{comment_id}}/replies")
    def add_reply(self, owner, repo, number, comment_id, body):
        firsts = (each for each in self.item(number).comments if each.id == int(comment_id) and not each.first)
        first = next(firsts, None) or refuse(404, "Not Found")
        return self._line(self.comment(number, "team", body, path=first.path, line=first.line, first=first))

    @route(f"GET {REPO}/commits/{{ref}}/status")
    def status(self, owner, repo, commit, **paging):
        latest = {each.name: each for each in self.statuses if each.commit == commit}.values()
        return "statuses", [
            {"id": each.id, "context": each.name, "state": each.state, "description": each.text, "target_url": None}
            for each in latest
        ]

    def _job(self, job):
        return {"id": job.id, "name": job.name, "conclusion": job.conclusion, "html_url": self.url}

    @route(f"GET {REPO}/commits/{{ref}}/check-runs")
    def check_runs(self, owner, repo, commit, **paging):
        def rest(run):
            is_own = run.app == ACTIONS
            output = {"title": None, "summary": None if is_own else "Red", "text": None, "annotations_count": 1}
            return {"check_suite": {"id": run.id + 5000}, "app": {"slug": run.app}, "output": output}

        return "check_runs", [self._job(j) | rest(run) for run in self.runs if run.commit == commit for j in run.jobs]

    @route(f"GET {REPO}/check-runs/{{check_run_id}}/annotations")
    def annotations(self, owner, repo, number):
        return [{"path": "app.py", "start_line": 3, "message": self.logs[int(number)]}]

    @route(f"GET {REPO}/actions/runs")
    def list_runs(self, *names, head_sha=None, **paging):
        return "workflow_runs", [
            {"id": run.id, "name": "CI", "workflow_id": run.workflow, "event": run.event, "html_url": self.url}
            | {"conclusion": run.conclusion, "check_suite_id": run.id + 5000, "run_attempt": 1}
            for run in reversed(self.runs)
            if run.app == ACTIONS and head_sha in (None, run.commit)
        ]

    @route(f"GET {REPO}/actions/runs/{{run_id}}/jobs")
    def jobs(self, owner, repo, number, **paging):
        return "jobs", [self._job(job) for run in self.runs if run.id == int(number) for job in run.jobs]

    @route(f"GET {REPO}/actions/jobs/{{job_id}}/logs")
    def log(self, owner, repo, number):
        refuse(302, headers={"Location": f"{self.site}/storage/{number}?sig=a%2Bb%3D"})

    @route("GET /storage/{job}")
    def stored_log(self, number, sig):
        return self.logs[int(number)] if int(number) in self.logs and sig == "a+b=" else refuse(404)

    @route("POST /api/graphql")
    def graphql(self, query, variables):
        item = self.item(variables["number"])
        if "reviewThreads" in query:
            firsts, start = [each for each in item.comments if each.path and not each.first], variables["after"] or 0
            nodes = [
                {"isResolved": e.is_resolved, "comments": {"nodes": [{"fullDatabaseId": str(e.id)}]}} for e in firsts
            ]
            end = int(start) + 100
            page = {"hasNextPage": end < len(nodes), "endCursor": str(end)}
            found = {"pullRequest": {"reviewThreads": {"pageInfo": page, "nodes": nodes[int(start) : end]}}}
        else:
            edits = [(each, each.new) for each in item.events if each.kind == "text"]
            # An edited issue also lists its first text.
            revisions = reversed(edits and [(item, edits[0][0].old), *edits])
            nodes = [{"editedAt": e.at, "deletedAt": None, "diff": t, "editor": {"login": e.by}} for e, t in revisions]
            found = {"issue": {"userContentEdits": {"nodes": nodes}}}
        return {"data": {"repository": found}}
