import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from kandev.core.errors import Refusal
from kandev.workbench.inbox.detail import detail_of
from kandev.workbench.inbox.items import summarise
from kandev.workbench.views import inbox as views
from kandev_notifications.models import Problem, Target
from kandev_queue.actions import perform
from kandev_queue.models import Turn
from kandev_queue.queues import locked_queue
from kandev_schedules.models import Schedule
from kandev_schedules.schedules import save_schedule
from kandev_sessions.models import Message
from kandev_tasks.models import AgentProfile, Task
from kandev_workflow.approvals import approve, merge_at_once
from kandev_workflow.merge_loop import run_round
from kandev_workflow.status import status_of
from kandev_workflow.turn_end import finish_turn
from tests.support.forms import browser_of
from tests.support.inbox import items_of
from tests.workflow.conftest import board, repository  # noqa: F401

pytestmark = pytest.mark.both_databases


@pytest.fixture
def local(board):  # noqa: F811
    return board


def answered(local, title, words="It is done."):
    session = local.session(local.task(title).pk)
    session.add("Go"), session.send()
    with locked_queue(session.identity) as queue:
        queue.record(Message(kind="answer", text=words))
    return session


def test_the_api_pages_what_needs_a_person_and_then_what_is_ready(local, api, member, stranger):
    ready, failed = answered(local, "Ready", "## Done\n\n- It **works**."), answered(local, "Failed", "Hm.")
    ready.finish(), failed.finish("failed", reason="No credit."), local.busy_session(), local.task()
    save_schedule(member, local.workspace.pk, name="Nightly", cron="0 2 * * *", title="Update")
    Schedule.objects.update(step=None)
    Target.objects.create(user=member, kind="apprise", name="Phone", url="json://localhost", problem=Problem.REFUSED)

    page = api(member).get("/api/inbox").data
    assert [(item["task_id"], item["state"], item["reason"], item["summary"]) for item in page["items"]] == [
        (failed.identity.task_id, "needs_you", "The last turn failed. No credit.", "Hm."),
        (None, "needs_you", "It cannot run, because its step was deleted. Choose another.", ""),
        (None, "needs_you", "Notifications do not arrive. The service refused the message.", ""),
        (ready.identity.task_id, "ready", "Its work has ended.", "Done It works."),
    ]
    last = api(member).get("/api/inbox?limit=3&offset=3").data
    assert (last["total"], [item["title"] for item in last["items"]]) == (4, ["Ready"])
    assert (api(local.user).get("/api/inbox").data["total"], api(stranger).get("/api/inbox").data["total"]) == (3, 0)
    for route in (f"/inbox/tasks/{failed.identity.task_id}", f"/inbox/tasks/{failed.identity.task_id}/diff"):
        assert [browser_of(user).get(route).status_code for user in (member, stranger)] == [200, 404]


def test_no_task_is_cut_off_and_more_take_no_more_queries(local, member, monkeypatch):
    monkeypatch.setattr(views, "ROWS_PER_PAGE", 2)
    browser, counts = browser_of(member), []
    for number in range(3):
        answered(local, f"Ready {number}").finish(), local.task(f"Idle {number}")
        with CaptureQueriesContext(connection) as queries:
            browser.get("/inbox/rows?rest=1")
        counts.append(len(queries))
    first, second = (browser.get(f"/{query}").text for query in ("?rest=1", "?page=2&rest=2"))
    assert counts[0] == counts[2]
    assert ('href="?rest=1&amp;page=2"' in first, 'href="?rest=2"' in first) == (True, True)
    assert ('">Ready 2</a><span' in second, '">Idle 0</a>' in second) == (True, True)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("# Title\n\n- `one`\n```sh\nls\n```", "Title one ls"),
        ("word " * 100 + "\n\nWhich one?", "…Which one?"),
        ("word " * 200, "word " * 59 + "word…"),
        ("\x1b[31mred\x1b[0m", "red"),
    ],
)
def test_last_words_go_on_one_line(text, line):
    assert summarise(text[:600], text[-600:], len(text)) == line


def press(local, session, label):
    [answer] = [each for each in detail_of(local.fresh(session))["answers"] if each.label == label]
    return lambda: perform(local.user, answer.call, json.loads(answer.body_json))


@pytest.mark.parametrize(("outcome", "passes"), [("completed", True), ("failed", False), ("interrupted", False)])
def test_the_key_approves_the_same_work_for_many_as_for_one(local, repository, outcome, passes):  # noqa: F811
    AgentProfile.objects.update(on_limit="pause")
    session = local.session()
    session.add("Go"), local.work(session, "echo new > new.txt", outcome)
    [item] = items_of(local.user)
    assert (item.may_approve, detail_of(item.task)["is_finished"]) == (passes, passes)

    local.workspace.steps.update(opens_pull_request=True)
    [item] = items_of(local.user)
    assert (item.may_approve, detail_of(item.task)["may_approve"]) == (False, False)


def test_work_whose_agent_gave_up_on_a_failing_test_takes_no_key(local, repository):  # noqa: F811
    local.use_template()
    task = local.task()
    local.move(task, "Implement"), local.work(task, "echo a > new.txt"), local.work(task, outcome="failed")
    local.work(task)
    [item] = items_of(local.user)
    assert (item.status.reason, item.may_approve) == ("The tests failed, and the agent then changed no file.", False)
    assert [answer.label for answer in detail_of(item.task)["answers"]] == ["Run tests"]


def test_a_task_that_the_merge_line_sent_back_says_so_until_it_is_merged(local, repository):  # noqa: F811
    def implement(script):
        local.work(task, script), local.work(task)
        return browser_of(local.user).get("/inbox/rows").text

    local.use_template()
    task, note = local.task(), "The merge line sent it back, so it needs a new approval."
    local.move(task, "Implement")
    assert note not in implement("echo a > new.txt")
    repository.commit("Theirs", {"other.txt": "new\n"})
    approve(task, local.user), run_round(), local.work(task, outcome="failed")
    assert note in implement("echo b > new.txt")
    merge_at_once(local.fresh(task), local.user), local.move(task, "Implement")
    assert note not in implement("echo c > new.txt")
    assert status_of(task).reason == "It has changes to review."


def test_retry_runs_the_failed_prompt_once_and_then_those_behind_it(local):
    session = local.busy_session("next")
    session.finish("failed")
    retry = press(local, session, "Retry")
    retry()
    with pytest.raises(Refusal):
        retry()
    assert session.run_dry() == ["running", "running", "next"]


def test_a_reply_runs_ahead_of_paused_prompts_and_only_once(local, api):
    session = local.busy_session("next")
    session.finish("failed")
    body = {"text": "Use the other key", "comment_ids": [], "client_queue_id": "one"}
    for _ in range(2):
        assert api(local.user).post(f"/api/tasks/{session.identity.task_id}/review", body).status_code == 201
    assert (session.run_dry(), session.waiting()) == (["running", "Use the other key"], ["next"])
    press(local, session, "Resume")()
    assert session.run_dry()[-1] == "next"


def test_a_reply_to_a_plan_revises_it_and_only_the_plan_shown_is_approved(local, api):
    def plan():
        session.send()
        with locked_queue(session.identity) as queue:
            finish_turn(queue, session.generation(), Turn.Outcome.COMPLETED, plan_is_open=True)

    session = local.session()
    session.add("Plan it", plan_mode=True), plan()
    approve_first = press(local, session, "Approve the plan")
    api(local.user).post(f"/api/tasks/{session.identity.task_id}/review", {"text": "Smaller", "comment_ids": []})
    plan()
    assert session.prompts().last().data["plan_mode"]
    with pytest.raises(Refusal):
        approve_first()
    press(local, session, "Approve the plan")()
    assert status_of(local.fresh(session)).state == "working"


def test_a_reply_reaches_the_agent_of_a_task_that_has_stopped_in_its_test_step(local, api, repository):  # noqa: F811
    local.use_template()
    local.set_step("Test", local.step("Test").agent, on_failure_id=None)
    task = local.task()
    local.move(task, "Implement"), local.work(task, "echo a > new.txt"), local.work(task, outcome="failed")
    assert (local.where(task), status_of(task).label) == ("Test", "Tests failed")
    api(local.user).post(f"/api/tasks/{task.pk}/review", {"text": "Mend it", "comment_ids": []})
    assert (local.play(task), local.current(task).starting()) == ("Mend it", ["make test"])


def test_one_question_covers_all_that_archiving_would_lose(local, member, stranger, repository):  # noqa: F811
    def archive(*sessions, by=member, **more):
        ids = [session.identity.task_id for session in sessions]
        return browser_of(by).post("/inbox/archive", {"task": ids, **more}, headers={"X-Requested-With": "fetch"})

    unmerged, ignored, alone, held = *(local.session() for _ in range(3)), local.paused_session("later")
    for session, name in ((unmerged, "new.txt"), (ignored, ".env"), (alone, "new.txt")):
        local.checkout(session).write({name: "only here\n"})
    assert archive(alone, by=stranger).status_code == 404
    assert archive(alone).json() == {"archived": [alone.identity.task_id], "keeps_work": True, "refused": {}}
    assert ".env" in archive(ignored).json()["question"]

    asked = archive(unmerged, ignored, held).json()
    assert all(words in asked["question"] for words in ("Archive 3 tasks?", "new.txt", ".env", "1 queued prompt"))
    held.add("and this")
    again = archive(unmerged, ignored, held, confirm=asked["confirm"]).json()
    assert ("2 queued prompts" in again["question"], Task.objects.filter(archived_at=None).count()) == (True, 3)
    assert len(archive(unmerged, ignored, held, confirm=again["confirm"]).json()["archived"]) == 3
