import io

import pytest

from kandev_sessions.models import Session
from kandev_tasks.models import SHELL, AgentProfile, Task
from tests.support.queues import Line


@pytest.fixture
def post(desk, api, member):
    return lambda **body: api(member).post("/api/tasks", {"workspace_id": desk.workspace.pk, "title": "T"} | body)


@pytest.fixture
def note(desk, api, member):
    form = {"workspace_id": desk.workspace.pk, "file": io.BytesIO(b"note")}
    return api(member).post("/api/attachments", form, format="multipart").json()


def first_prompt(desk):
    [entry] = Line(desk, Session.objects.get()).status()["starting"]
    return entry["content"], entry["model"], entry["plan_mode"], entry["attachments"]


def test_a_repeated_request_makes_one_task_and_one_prompt(desk, post, note):
    body = {"prompt": "Fix it", "model": "deep", "plan_mode": True, "attachments": [note], "request_id": "a"}
    assert post(**body).json()["id"] == post(**body).json()["id"] == Task.objects.get().pk
    assert first_prompt(desk) == ("Fix it", "deep", True, [note])
    assert post(request_id="b").json()["id"] == post(request_id="b").json()["id"]


def test_a_refusal_leaves_no_task_and_can_be_put_right(desk, post, note):
    assert post(prompt="A", attachments=[note, {"attachment_id": "gone"}], request_id="a").status_code == 400
    assert post(agent_id="nobody").status_code == 400
    assert not Task.objects.exists()
    assert post(prompt="A", attachments=[note], request_id="a").status_code == 201


def test_words_reach_shell_only_when_it_is_named(desk, post):
    AgentProfile.objects.exclude(pk=SHELL).delete()
    assert "as a script" in post(prompt="remove the cache").json()["error"]
    post(prompt="ls", agent_id=SHELL)
    assert first_prompt(desk)[0] == "ls"


def test_a_step_that_starts_by_itself_gets_all_that_was_chosen(desk, post, note):
    desk.workspace.steps.filter(position=0).update(agent=desk.agent, prompt="Plan: {{description}}")
    assert "20,000" in post(prompt="x" * 20_001).json()["error"]
    post(description="Slow", prompt="Fix it", model="deep", plan_mode=True, attachments=[note])
    assert first_prompt(desk) == ("Plan: Slow\n\nFix it", "deep", True, [note])
