"""Each client against its forge: a real Gitea, and the fakes of the other two."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kandev_forges.clients import CLIENTS, answer_fields, github_like
from kandev_forges.clients.github import _check_run, _job
from kandev_forges.models import Forge
from tests.support.fake_forge import HEAD, Exchange
from tests.support.fake_github import REPO
from tests.support.forges import EACH_FORGE, WORKFLOW, GiteaRepository, on_gitea
from tests.support.github_description import example, faults_in
from tests.support.repositories import Checkout
from tests.support.waiting import wait_for


def client_of(forge, token=None):
    return CLIENTS[forge.kind](Forge(kind=forge.kind, url=forge.url, token=token or forge.token), True)


def with_branch(forge, folder, files=None):
    """Give a real forge the branch `work`. A fake takes any."""
    if forge.kind == "gitea":
        checkout = Checkout.create(folder / "app", {"app.py": "one\n"})
        forge.take(checkout)
        checkout.git("switch", "--create", "work")
        checkout.commit("Work", {"app.py": "one\ntwo\nthree\n"} | (files or {}))
        checkout.git("push", "origin", "work")
        wait_for(lambda: len(forge.call("team", "GET", "/branches")) == 2, "Gitea to see the branch")
        return checkout
    return None


def results(client, number=1):
    return [(check.name, check.result) for check in client.checks(client.read(number))]


@EACH_FORGE
def test_issues_by_label_with_who_gave_it_and_who_may_write(forge):
    client = client_of(forge)
    first, second, closed = (forge.add_issue("stranger", title, "It crashes") for title in ("Crash", "Other", "Closed"))
    assert list(client.issues("agent")) == []
    for number, by in [(first, "team"), (closed, "team")]:
        forge.label(number, by, "agent")
    forge.set_state(closed, "closed")
    forge.unlabel(first, "team", "agent")
    forge.label(first, "colleague", "agent")
    forge.label(first, "team", "bug")
    forge.comment(first, "colleague", "On Linux")

    [issue] = client.issues("agent")
    assert (issue.number, issue.title, issue.text, issue.author) == (first, "Crash", "It crashes", "stranger")
    assert [each.number for each in client.issues()] == [second, first]
    assert (client.labelling(issue, "Agent").by, client.labelling(client.issue(second), "agent")) == ("colleague", None)
    assert [(each.author, each.text) for each in client.issue_comments(first)] == [("colleague", "On Linux")]
    assert not client.issue(closed).is_open
    names = ("team", "colleague", "reporter", "stranger", "a/../b")
    assert [name for name in names if client.may_write(name)] == ["team", "colleague"]


@EACH_FORGE
def test_a_request_is_opened_reviewed_and_answered_in_its_thread(forge, tmp_path):
    with_branch(forge, tmp_path)
    client = client_of(forge)
    assert client.missing_permissions() == []
    pull = client.open("work", "main", "Title", "Text")
    assert (pull.number, pull.state, pull.branch, pull.base, pull.fork, pull.body) == (
        1,
        "open",
        "work",
        "main",
        "",
        "Text",
    )
    assert [each.number for each in client.candidates("work")] == [1]

    forge.review(1, "colleague", "APPROVED")
    forge.review(1, "colleague", "REQUEST_CHANGES", "Not yet", [("app.py", 2, "Why?")])
    forge.review(1, "team", "PENDING", "Unsent", [("app.py", 3, "A draft")])
    forge.comment(1, "stranger", "Hello")
    comments = client.comments(1)
    assert sorted(each.text for each in comments if each.text) == ["Hello", "Not yet", "Why?"]
    assert [each.verdict for each in comments if each.verdict][-1] == "changes_requested"

    [why] = (each for each in comments if each.place == "app.py:2")
    if forge.kind == "gitea":
        client.reply(1, why.thread, "Beside the draft")
        assert "A draft" not in [each.text for each in client.comments(1)]
        forge.call("team", "DELETE", f"/pulls/1/reviews/{forge.call('team', 'GET', '/pulls/1/reviews')[-1]['id']}")
    client.reply(1, why.thread, "Because")
    client.reply(1, "", "Thanks")
    comments = client.comments(1)
    assert [(each.author, each.text) for each in comments if each.thread == why.thread] == [
        ("colleague", "Why?"),
        ("team", "Because"),
    ]
    assert "Thanks" in [each.text for each in comments]


@EACH_FORGE
def test_the_last_of_101_checks_is_seen_to_fail(forge, tmp_path):
    with_branch(forge, tmp_path)
    client = client_of(forge)
    head = client.open("work", "main", "Title", "").head
    forge.set_status(head, "check 0", "failure")
    # Gitea's pages hold 50.
    count = 51 if forge.kind == "gitea" else 101
    for number in range(count - 1):
        forge.set_status(head, f"check {number}", "success")
    assert {result for _name, result in results(client)} == {"passed"}
    forge.set_status(head, "last", "failure")
    found = results(client)
    assert (found[0], len(found)) == (("last", "failed"), count)


@pytest.mark.parametrize("forge", ["github", "gitlab"], indirect=True)
def test_a_fork_a_conflict_and_a_resolved_thread(forge):
    client, forge.page_size = client_of(forge), 1
    assert client.open("work", "main", "Title", "", fork="colleague/app").fork == "colleague/app"
    assert [each.fork for each in client.candidates("work", "colleague/app")] == ["colleague/app"]
    assert not client.read(1).has_conflict
    forge.pulls[1].has_conflict = True
    assert client.read(1).has_conflict

    done, old = forge.review(1, "colleague", "COMMENT", lines=[("a.py", 1, "Done"), ("b.py", 7, "Old")])
    forge.comment(1, "team", "Yes", path="a.py", line=1, first=done)
    done.is_resolved = old.is_outdated = True
    assert [(each.text, each.place, each.is_resolved) for each in client.comments(1) if each.text] == [
        ("Done", "a.py:1", True),
        ("Old", "b.py:7", False),
        ("Yes", "a.py:1", True),
    ]


@on_gitea
def test_on_gitea_a_jobs_log_a_conflict_and_a_request_from_a_fork(gitea, tmp_path):
    checkout, client = with_branch(gitea, tmp_path, WORKFLOW), client_of(gitea)
    pull = client.open("work", "main", "Title", "")
    gitea.run_job("failure", "\x1b[31mFAILED\x1b[0m test_two\n1 failed")
    [check] = wait_for(lambda: [each for each in client.checks(pull) if each.result == "failed"], "the job's status")
    assert (client.log(check.job), check.url.startswith(gitea.url)) == ("FAILED test_two\n1 failed", True)

    wait_for(lambda: not client.read(1).has_conflict, "Gitea to find it mergeable")
    checkout.git("switch", "main")
    checkout.commit("In the way", {"app.py": "other\n"})
    checkout.git("push")
    wait_for(lambda: client.read(1).has_conflict, "Gitea to see the conflict")

    fork = gitea.call("colleague", "POST", "/forks", name=gitea.path.partition("/")[2])["full_name"]
    colleague = client_of(gitea, gitea.gitea.tokens["colleague"])
    assert colleague.open("work", "main", "From a fork", "", fork=fork).fork == fork
    assert sorted(each.fork for each in client.candidates("work", fork)) == ["", fork]


@on_gitea
def test_on_gitea_a_token_that_is_no_admins_learns_who_writes_or_trusts_nobody(gitea):
    server, names = gitea.gitea, ("team", "colleague", "stranger")

    def writers(forge):
        return list(filter(client_of(forge, server.tokens["colleague"]).may_write, names))

    gitea.call("team", "PUT", "/collaborators/stranger", permission="read")
    assert writers(gitea) == ["team", "colleague"]

    server.call(gitea.token, "POST", "/orgs", username="company").raise_for_status()
    shared = GiteaRepository(server, "company")
    assert writers(shared) == ["team", "colleague"]
    units = {"repo.code": "read", "repo.pulls": "read"}
    readers = {"name": "readers", "permission": "read", "units_map": units, "includes_all_repositories": True}
    team = server.call(gitea.token, "POST", "/orgs/company/teams", **readers).json()["id"]
    server.call(gitea.token, "PUT", f"/teams/{team}/members/stranger").raise_for_status()
    # Gitea now lists a reader among the assignees. Anybody may ask about themselves.
    assert writers(shared) == ["colleague"]
    assert list(map(client_of(shared, server.tokens["colleague"]).may_write, ("team", "nobody"))) == [None, False]


@on_gitea
def test_on_gitea_a_tokens_missing_scopes_are_named(gitea, tmp_path):
    with_branch(gitea, tmp_path)
    token = gitea.gitea.add_token("team", "read:repository,read:issue")
    assert client_of(gitea, token).missing_permissions() == ["write:repository", "write:issue"]
    assert list(client_of(gitea).candidates("main")) == []


@pytest.mark.parametrize("denied", [set(), {"check-runs"}], ids=["classic token", "fine-grained token"])
def test_on_github_only_the_latest_runs_count_and_a_log_is_fetched_without_the_token(github, denied):
    client, github.denied = client_of(github), denied
    github.add_pull("work")
    github.add_run({"test": "cancelled"}, event="push", conclusion="cancelled")
    github.add_run({"test": "failure"}, conclusion="failure")
    github.add_run({"test": "success"})
    assert results(client) == [("test", "passed")]

    [job] = github.add_run({"test": "failure"}, workflow=2, conclusion="failure")
    github.add_run({}, workflow=3, conclusion=None)
    assert results(client) == [("test", "failed"), ("CI", "pending"), ("test", "passed")]

    check = client.checks(client.read(1))[0]
    assert (check.id, client.log(check.job)) == (f"run-{job.id}", "")
    lines = ["x" * 99] * 9000 + ["1 failed", "##[error]Exit code 1", "Post job cleanup."]
    github.logs[job.id] = "".join(f"2026-01-01T00:00:00.1234567Z {line}\n" for line in lines)
    assert client.log(check.job).endswith("x\n1 failed\n##[error]Exit code 1")
    assert "Authorization" not in github.exchanges[-1].headers
    assert github.exchanges[0].headers["X-GitHub-Api-Version"] == "2022-11-28"


def test_on_github_another_apps_check_has_its_annotations(github):
    client = client_of(github)
    github.add_pull("work")
    [job] = github.add_run({"lint": "failure"}, app="linter")
    github.logs[job.id] = "Unused name"
    [check] = client.checks(client.read(1))
    assert (check.text, client.log(check.job)) == ("Red", "app.py:3: Unused name")


def test_on_gitlab_the_head_pipeline_counts(gitlab):
    client = client_of(gitlab)
    gitlab.add_pull("work")
    jobs = {"test": "failed", "flaky": "failed", "deploy": "manual"}
    job, *_rest = gitlab.add_pipeline(jobs, "failed", commit="b" * 40, parents=["c" * 40, HEAD], excused=["flaky"])
    gitlab.logs[job.id] = "section_start:1:script\r\x1b[0K\x1b[31;1m1 failed\x1b[0;m\r\n10%\r100%\n"
    assert results(client) == [("test", "failed"), ("flaky", "passed"), ("deploy", "passed")]
    assert client.log(client.checks(client.read(1))[0].job) == "1 failed\n100%"

    gitlab.pulls[1].head = "d" * 40
    assert results(client) == []
    gitlab.add_pipeline({"test": "canceled"}, "success", commit="d" * 40)
    gitlab.pipeline.jobs.append(gitlab.next_event_time("team", name="test", state="success", is_excused=False))
    assert results(client) == [("test", "passed")]
    gitlab.pipeline.status = "failed"
    assert results(client) == [("Pipeline", "failed"), ("test", "passed")]


def test_githubs_own_examples_are_read():
    def shown(route):
        return example(f"{REPO}/{route}")

    assert github_like.pull_of(shown("pulls/{pull_number}")).branch == "new-topic"
    assert github_like.pull_of(shown("pulls")[0]).commit
    assert github_like.issue_of(shown("issues")[0]).labels == ("bug",)
    assert github_like.review_of(shown("pulls/{pull_number}/reviews")[0]).verdict == "approved"
    assert github_like.comment_of("talk", shown("issues/{issue_number}/comments")[0]).author == "octocat"
    assert _check_run(shown("commits/{ref}/check-runs")["check_runs"][0]).result == "passed"
    assert _job(shown("actions/runs/{run_id}/jobs")["jobs"][0]).result == "passed"


def test_what_goes_against_githubs_description_is_noticed():
    sound = Exchange("POST", f"{REPO}/pulls", {}, {"head": "a", "base": "b"}, {}, 201, {"state": "open"})
    wrong = [
        {"query": {"limit": "5"}},
        {"sent": {"head": "a"}},
        {"answer": {"state": "opened"}},
        {"answer": {"iid": 1}},
    ]
    assert faults_in(sound) == []
    assert [len(faults_in(sound._replace(**each))) for each in wrong] == [1] * 4


@given(st.text(st.sampled_from("\x1b[31m\r\n\0 #a")))
def test_a_log_keeps_no_control_character(log):
    assert answer_fields.plain_end(log).replace("\n", "").isprintable()


def test_on_github_a_refused_graphql_hides_no_comment_and_lets_no_edit_pass(github):
    client, github.denied = client_of(github), {"graphql"}
    github.review(github.add_pull("work"), "colleague", "COMMENT", lines=[("app.py", 1, "Why?")])
    assert "Why?" in [each.text for each in client.comments(1)]
    number = github.add_issue("stranger", "Crash")
    github.label(number, "team", "agent")
    assert client.labelling(client.issue(number), "agent").editors == set()
    github.edit(number, "stranger", title="Other", text="Other")
    assert client.labelling(client.issue(number), "agent").editors == {"stranger"}
