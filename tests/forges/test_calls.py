"""Tokens, rate limits and forges that hang."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from kandev.core.database import in_thread
from kandev_forges import answer_cache, calls, poller
from kandev_forges.calls import ForgeRefused, ForgeUnreachable
from kandev_forges.clients import talking_to
from kandev_forges.connections import forge_of, save_forge
from kandev_forges.models import Forge, PullRequest
from kandev_forges.trust import is_trusted
from kandev_workflow.tasks import create_task
from kandev_workflow.workspaces import create_workspace
from kandev_worktrees.models import Worktree
from tests.support.fake_forge import HEAD
from tests.support.fake_gitlab import FakeGitLab
from tests.support.forms import Tab
from tests.support.waiting import wait_for

LONG_AGO = timezone.now() - timedelta(days=1)


def connect(workspace, fake, **settings):
    return save_forge(workspace.pk, fake.kind, fake.url, fake.token, **settings)


def follow(workspace, fake):
    task = create_task(workspace, "Work")
    Worktree.objects.create(task=task, stage=Worktree.Stage.IN_PLACE)
    return PullRequest.objects.create(task=task, number=fake.add_pull("work"), checked_at=LONG_AGO)


def wait_of(workspace):
    return round((forge_of(workspace.pk).retry_at - timezone.now()).total_seconds(), -1)


def test_the_form_tries_the_token_and_names_what_it_lacks(board, github, client):
    client.force_login(board.user)

    def save(**fields):
        return Tab(client, f"/workspaces/{board.workspace.pk}/forge").save(
            **{"kind": "github", "url": github.url} | fields
        )

    assert "does not accept this token" in save(token="wrong").text
    github.denied = {"POST", "actions"}
    assert "lacks these permissions: Pull requests (read and write); Actions (read)." in save(token=github.token).text
    assert not Forge.objects.exists()

    github.denied = set()
    step = board.step("Review").pk
    assert save(token=github.token, watch_step_id=step, trusted_users="@one, two[bot] one").status_code == 302
    forge = Forge.objects.get()
    assert (forge.watch_step_id, forge.trusted_users, forge.max_rounds, github.pulls) == (
        step,
        ["one", "two[bot]"],
        5,
        {},
    )

    github.failure = (503,)
    assert save(max_rounds="2").status_code == 302
    github.token = "another"
    assert "could not be tried" in save(token="another").text
    assert (Forge.objects.get().max_rounds, Forge.objects.get().token) == (2, github.TOKEN)


def test_a_gitlab_under_a_path_is_found_and_its_scope_is_named(board, api):
    route = f"/api/workspaces/{board.workspace.pk}/forge"
    with FakeGitLab("/tools/lab") as fake:
        settings = {"kind": "gitlab", "url": f"{fake.url}/-/tree/main", "token": fake.token}
        fake.denied = {"POST"}
        assert api(board.user).put(route, settings).data["permissions"] == ["api"]
        fake.denied = set()
        assert "answered 404" in api(board.user).put(route, settings | {"url": f"{fake.url}2"}).data["error"]
        assert api(board.user).put(route, settings).data["url"] == fake.url
        with talking_to(forge_of(board.workspace.pk)) as client:
            assert client.issue(fake.add_issue("team", "Crash")).title == "Crash"


@pytest.mark.parametrize(
    ("failure", "words", "seconds"),
    [
        ((401, "Bad credentials"), "does not accept the token", 60),
        ((503,), "does not answer", 60),
        ((429, "", {"Retry-After": "120"}), "rate limit", 120),
        ((403, "", {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "99999999999"}), "rate limit", 3600),
        ((403, "You have exceeded a secondary rate limit"), "rate limit", 60),
    ],
)
def test_trouble_is_named_and_the_forge_is_left_alone_until_it_may_have_passed(board, github, failure, words, seconds):
    workspace = board.workspace
    connect(workspace, github)
    first, _second = follow(workspace, github), follow(workspace, github)
    github.failure, before = failure, len(github.exchanges)
    poller.poll_forge(workspace.pk)
    assert (len(github.exchanges) - before, poller.due_forges(), wait_of(workspace)) == (1, [], seconds)
    assert words in forge_of(workspace.pk).problem
    assert PullRequest.objects.filter(checked_at=LONG_AGO).count() == 1

    github.failure = None
    with talking_to(forge_of(workspace.pk)) as client, pytest.raises(ForgeRefused, match=words):
        client.read(first.number)
    Forge.objects.update(retry_at=LONG_AGO)
    poller.poll_forge(workspace.pk)
    assert (forge_of(workspace.pk).problem, PullRequest.objects.filter(checked_at=LONG_AGO).count()) == ("", 0)


def test_the_wait_grows_and_a_late_failure_leaves_a_newer_token_alone(board, github, monkeypatch):
    forge = connect(board.workspace, github)
    monkeypatch.setattr(calls, "SECONDS", 0.05)
    github.gate.clear()
    for lasted, seconds in [(0, 60), (180, 240), (9999, 900)]:
        forge.troubled_at = timezone.now() - timedelta(seconds=lasted)
        with talking_to(forge, pressed=True) as client, pytest.raises(ForgeUnreachable, match="does not answer"):
            client.read(1)
        assert wait_of(board.workspace) == seconds

    monkeypatch.undo()
    github.gate.set()
    github.token = "newer"
    connect(board.workspace, github)
    with talking_to(forge, pressed=True) as client, pytest.raises(ForgeRefused, match="does not accept"):
        client.read(1)
    assert forge_of(board.workspace.pk).problem == ""


def test_a_forge_that_hangs_holds_up_no_other(board, github, gitlab, tmp_path, monkeypatch):
    other = create_workspace(board.user, name="Other", path=str(tmp_path), sandbox=False)
    for workspace, fake in [(board.workspace, github), (other, gitlab)]:
        connect(workspace, fake)
        follow(workspace, fake)
    monkeypatch.setattr(calls, "SECONDS", 600)
    github.gate.clear()
    github.is_asked.clear()
    gitlab.gate.clear()
    gitlab.is_asked.clear()
    gitlab.set_status(HEAD, "ci", "failure")

    def watch():
        # Both are asked before either has answered, whichever came first.
        wait_for(lambda: github.is_asked.is_set() and gitlab.is_asked.is_set(), "both forges to be asked")
        gitlab.gate.set()
        wait_for(lambda: PullRequest.objects.get(task__workspace=other).check_result == "failed", "the other's check")
        github.failure = (503,)
        github.gate.set()
        wait_for(lambda: PullRequest.objects.get(task__workspace=board.workspace).problem, "the round to end")

    async def both():
        loop = asyncio.create_task(poller.keep_polling())
        try:
            await in_thread(watch)
        finally:
            loop.cancel()

    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, both()).result()


def test_50_quiet_pull_requests_stay_under_1000_counted_calls_an_hour(board, github, monkeypatch, settings):
    """The dearest case: a fine-grained token, review threads and strangers' comments, from an empty memory."""
    forge, clock = connect(board.workspace, github), SimpleNamespace(monotonic=time.monotonic)
    monkeypatch.setattr(answer_cache, "time", clock)
    github.denied = {"check-runs"}
    # Sixty rounds of fifty would be 24,000 calls. One request is followed for the hour, and is charged for them all.
    row = follow(board.workspace, github)
    github.add_run({"test": "success"})
    github.review(row.number, "colleague", "COMMENT", lines=[("app.py", 1, "Why?")])
    github.comment(row.number, "stranger", "Hello")
    github.exchanges.clear()
    for second in range(0, 3600, int(settings.FORGE_POLL_SECONDS)):
        clock.monotonic = lambda second=second: second
        PullRequest.objects.update(checked_at=LONG_AGO)
        poller.poll_forge(board.workspace.pk)
        with talking_to(forge) as client:
            assert not is_trusted(forge, client, "stranger")
    assert (PullRequest.objects.get().check_result, PullRequest.objects.get().problem) == ("passed", "")
    assert len(github.exchanges) > 60 * 6
    assert 50 * github.counted < 1000


def test_trust_is_a_right_to_write_or_a_name_in_the_settings(board, github):
    forge = connect(board.workspace, github, trusted_users=["Review[bot]"])
    names = ("colleague", "review[bot]", "stranger", "")
    # A no from another of the workspace's repositories says nothing about this one.
    refusing = SimpleNamespace(may_write=lambda login: False)
    assert not is_trusted(forge.at(f"{github.site}/team/other"), refusing, "colleague")
    with talking_to(forge) as client:
        assert [name for name in names if is_trusted(forge, client, name)] == ["colleague", "review[bot]"]
        github.failure = (500,)
        with pytest.raises(ForgeUnreachable):
            is_trusted(forge, client, "colleague")
        github.failure = None
        assert is_trusted(forge, client, "colleague")
        github.denied = {"permission"}
        assert [name for name in names if is_trusted(forge, client, name)] == ["review[bot]"]


def test_the_memory_of_answers_is_bounded(monkeypatch):
    monkeypatch.setattr(answer_cache, "MAX_BYTES", 3 * answer_cache.OVERHEAD)
    for key in "aabac":
        answer_cache.keep(key, b"answer")
    assert [key for key in "abc" if answer_cache.kept(key, 600)] == ["a", "c"]
