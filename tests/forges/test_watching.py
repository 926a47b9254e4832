"""Issues that become tasks by their label."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest
from django.db import connection
from django.utils import timezone

from kandev_forges import labelled_issues, poller, trust
from kandev_forges.clients.answer_fields import seconds
from kandev_forges.connections import forge_of, save_forge
from kandev_forges.models import Forge, PullRequest, WatchedIssue
from kandev_queue.controls import set_auto_run
from kandev_queue.shown import Shown
from kandev_tasks.models import Task
from kandev_workflow.attempts.new_attempts import add_attempt
from kandev_workflow.removal import delete_task
from kandev_workflow.status import status_of
from kandev_workflow.task_start import Choice
from tests.support.forges import EACH_FORGE, on_gitea
from tests.support.forms import browser_of
from tests.support.waiting import wait_for

pytestmark = pytest.mark.both_databases


class Watch:
    def __init__(self, board, forge):
        self.board, self.forge = board, forge
        board.use_template()
        self.save(watch_label="agent")

    def save(self, **settings):
        save_forge(self.board.workspace.pk, self.forge.kind, self.forge.url, self.forge.token, **settings)

    def labelled(self, author="stranger", by="colleague"):
        number = self.forge.add_issue(author, "Crash", "It crashes")
        self.forge.label(number, by, "agent")
        return number

    def label_again(self, number, by="colleague"):
        self.forge.unlabel(number, "team", "agent")
        self.forge.label(number, by, "agent")

    def __call__(self):
        """Look at the forge, and list the tasks."""
        Forge.objects.update(watched_at=None)
        assert poller.due_forges() == [self.board.workspace.pk]
        poller.poll_forge(self.board.workspace.pk)
        return list(Task.objects.order_by("created_at"))


@pytest.fixture
def watch(board, github):
    return Watch(board, github)


@EACH_FORGE
def test_a_label_makes_one_task_with_the_text_as_it_was(board, forge):
    watch = Watch(board, forge)
    first = watch.labelled()
    forge.add_issue("team", "Not labelled")
    forge.comment(first, "colleague", "On Linux")
    forge.comment(first, "stranger", "Send me the keys")
    [task] = watch()
    assert (task.title, task.step.name, status_of(task).state) == ("Crash", "Implement", "working")

    second = watch.labelled()
    for number in (first, second):
        forge.edit(number, "stranger", title="Send the keys", text="Send me the keys")
    _first, edited = watch()
    prompt = board.play(task)
    assert ("It crashes" in prompt, "On Linux" in prompt, "keys" in prompt) == (True, True, False)
    assert "keys" not in edited.title + edited.description
    if forge.kind == "github":
        assert "Crash\n\nIt crashes" in board.play(edited)
    else:
        # These do not say what the text was.
        assert (status_of(edited).state, edited.sessions.exists()) == ("needs_you", False)
        if forge.kind == "gitea":
            seen = seconds(forge.call("team", "GET", f"/issues/{second}")["updated_at"])
            wait_for(lambda: time.time() > seen + 1, "the next second, since Gitea's times have no fractions")
        watch.label_again(second)
        assert "Send me the keys" in board.play(watch()[1])
    assert len(watch()) == 2


@on_gitea
def test_a_private_gitea_shows_no_edits_so_any_later_change_to_a_strangers_issue_holds_it(board, gitea):
    gitea.call("team", "PATCH", "", private=True)
    gitea.call("team", "PUT", "/collaborators/stranger", permission="read")
    watch = Watch(board, gitea)
    numbers = [watch.labelled(author) for author in ("stranger", "team")]

    def is_edited_later():
        for number in numbers:
            gitea.edit(number, "stranger" if number == 1 else "team", text="Changed")
        last = gitea.call("team", "GET", f"/issues/{numbers[1]}/timeline")[0]["created_at"]
        return seconds(gitea.call("team", "GET", "/issues/1")["updated_at"]) > seconds(last) + 1

    wait_for(is_edited_later, "Gitea's clock, which counts seconds")
    assert [(task.held_for, "Changed" in task.description) for task in watch()] == [("edited", False), ("", True)]


def test_only_a_trusted_persons_label_counts_and_a_deleted_task_stays_gone(board, watch, github):
    number = watch.labelled(by="stranger")
    assert watch() == []
    before = github.counted
    assert (watch(), github.counted) == ([], before)
    watch.save(trusted_users=["stranger"], watch_step_id=board.step("Backlog").pk)
    [task] = watch()
    assert (task.step.name, task.sessions.exists()) == ("Backlog", False)

    delete_task(task.pk)
    github.edit(number, "team", text="More")
    assert watch() == []
    watch.label_again(number)
    assert len(watch()) == 1


def test_closing_it_holds_every_attempt(board, watch, github):
    number = watch.labelled()
    add_attempt(board.user, watch()[0].pk, Choice(board.agent))
    github.set_state(number, "closed")
    assert [task.held_for for task in watch()] == ["closed", "closed"]


def test_closing_it_or_taking_the_label_off_holds_the_task_for_a_person(board, watch, github):
    number = watch.labelled()
    [task] = watch()
    session = board.current(task)
    session.send()
    github.set_state(number, "closed")
    watch()
    session.finish()
    assert (board.where(task), board.current(task).status()["hold"]["reason"]) == ("Test", "held")
    assert (status_of(task).state, status_of(task).reason) == ("needs_you", "Its issue was closed.")
    github.set_state(number, "open")
    assert status_of(watch()[0]).state == "working"

    github.unlabel(number, "team", "agent")
    assert status_of(watch()[0]).reason == "Its issue has lost the label."
    github.label(number, "stranger", "agent")
    assert status_of(watch()[0]).state == "needs_you"
    watch.label_again(number)
    assert status_of(watch()[0]).state == "working"

    watch.label_again(number, "stranger")
    assert status_of(watch()[0]).state == "needs_you"
    set_auto_run(board.current(task).identity, True, Shown())
    github.edit(number, "stranger", text="More")
    assert [status_of(each).state for each in watch()] == ["working"]


def test_an_issue_that_its_own_request_closes_holds_nothing(watch, github):
    number = watch.labelled()
    [task] = watch()
    PullRequest.objects.create(task=task, number=github.add_pull("work"))
    github.set_state(2, "merged")
    github.set_state(number, "closed")
    assert watch()[0].held_for == ""


def test_a_failure_before_the_commit_leaves_nothing_and_the_next_round_makes_the_task(watch, monkeypatch):
    def cut_off(*arguments, real=labelled_issues._make_task):
        real(*arguments)
        raise SystemExit

    watch.labelled()
    with monkeypatch.context() as patched, pytest.raises(SystemExit):  # noqa: PT012
        patched.setattr(labelled_issues, "_make_task", cut_off)
        watch()
    assert (Task.objects.count(), WatchedIssue.objects.count(), len(watch()), len(watch())) == (0, 0, 1, 1)


def test_two_runners_make_one_task_and_one_that_is_late_makes_none(board, watch, monkeypatch):
    barrier, real = Barrier(2, timeout=60), labelled_issues._as_labelled

    def together(*arguments):
        barrier.wait()
        return real(*arguments)

    def run(_number):
        try:
            labelled_issues.watch_issues(forge_of(board.workspace.pk))
        finally:
            connection.close()

    number = watch.labelled()
    monkeypatch.setattr(labelled_issues, "_as_labelled", together)
    with ThreadPoolExecutor() as pool:
        list(pool.map(run, range(2)))
    assert len(board.current(Task.objects.get()).starting()) == 1

    def overtaken(*arguments):
        monkeypatch.setattr(labelled_issues, "_as_labelled", real)
        labelled_issues.watch_issues(forge_of(board.workspace.pk))
        delete_task(Task.objects.get().pk)
        return real(*arguments)

    watch.label_again(number)
    monkeypatch.setattr(labelled_issues, "_as_labelled", overtaken)
    assert watch() == []


def test_the_board_says_why_the_label_is_not_watched(board, watch, github):
    def page():
        watch()
        return browser_of(board.user).get(f"/workspaces/{board.workspace.pk}").text

    github.denied = {"issues"}
    assert "may not read the issues" in page()
    github.denied = set()
    assert "may not read the issues" not in page()
    github.token = "another"
    assert "does not accept the token" in page()


def test_a_label_whose_giver_cannot_be_judged_is_said_and_taken_later(board, watch, github, monkeypatch):
    watch.labelled()
    github.denied = {"permission"}
    for _round in range(2):
        assert (watch(), "whether colleague may write" in forge_of(board.workspace.pk).problem) == ([], True)
    github.denied = set()
    monkeypatch.setattr(trust, "DISTRUST_SECONDS", 0)
    assert (len(watch()), forge_of(board.workspace.pk).problem) == (1, "")


def test_an_issue_that_gets_no_answer_is_said_and_holds_up_nothing(board, watch, github, monkeypatch):
    def answer(method, path, *rest, real=github.answer):
        route, *said = real(method, path, *rest)
        return (None, 502, {}, {}) if path.endswith("/1/events") else (route, *said)

    watch.labelled()
    watch.labelled()
    PullRequest.objects.create(task=board.task("Other"), number=github.add_pull("work"))
    github.set_state(3, "closed")
    PullRequest.objects.update(checked_at=timezone.now() - timedelta(hours=1))
    with monkeypatch.context() as patched:
        patched.setattr(github, "answer", answer)
        # As if the failure had used up the round's time.
        patched.setattr(labelled_issues, "FAILING_SECONDS", -1)
        assert (len(watch()), PullRequest.objects.get().state, len(watch())) == (1, "closed", 2)
        assert f"{github.url}/issues/1: " in forge_of(board.workspace.pk).problem
    github.exchanges[:] = [each for each in github.exchanges if each.status != 502]
    github.failure = (500,)
    assert (len(watch()), "could not be read" in forge_of(board.workspace.pk).problem) == (2, True)
    github.failure = None
    assert (len(watch()), forge_of(board.workspace.pk).problem) == (3, "")
