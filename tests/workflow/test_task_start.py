import io

import pytest

from kandev_queue.models import Entry
from kandev_sessions.models import Session
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile, Task
from kandev_worktrees.folders import prepare_folder
from kandev_worktrees.models import Worktree
from tests.support.forms import Tab, browser_of
from tests.support.queues import LocalSession
from tests.support.repositories import Checkout


@pytest.fixture
def post(local, api, member):
    return lambda **body: api(member).post("/api/tasks", {"workspace_id": local.workspace.pk, "title": "T"} | body)


@pytest.fixture
def note(local, api, member):
    form = {"workspace_id": local.workspace.pk, "file": io.BytesIO(b"note")}
    return api(member).post("/api/attachments", form, format="multipart").json()


def first_prompt(local):
    [entry] = LocalSession(local, Session.objects.get()).status()["starting"]
    return entry["content"], entry["model"], entry["plan_mode"], entry["attachments"]


def test_a_repeated_request_makes_one_task_and_one_prompt(local, post, note):
    body = {"prompt": "Fix it", "model": "deep", "plan_mode": True, "attachments": [note], "request_id": "a"}
    assert post(**body).json()["id"] == post(**body).json()["id"] == Task.objects.get().pk
    assert first_prompt(local) == ("Fix it", "deep", True, [note])
    assert post(request_id="b").json()["id"] == post(request_id="b").json()["id"]


def test_a_refusal_leaves_no_task_and_can_be_put_right(local, post, note):
    assert post(prompt="A", attachments=[note, {"attachment_id": "gone"}], request_id="a").status_code == 400
    assert post(agent_id="nobody").status_code == 400
    assert not Task.objects.exists()
    assert post(prompt="A", attachments=[note], request_id="a").status_code == 201


def test_words_reach_shell_only_when_it_is_named(local, post):
    AgentProfile.objects.exclude(pk=SHELL).delete()
    assert "as a script" in post(prompt="remove the cache").json()["error"]
    post(prompt="ls", agent_id=SHELL)
    assert first_prompt(local)[0] == "ls"


def test_a_step_that_starts_by_itself_gets_all_that_was_chosen(local, post, note):
    local.workspace.steps.filter(position=0).update(agent=local.agent, prompt="Plan: {{description}}")
    assert "20,000" in post(prompt="x" * 20_001).json()["error"]
    post(description="Slow", prompt="Fix it", model="deep", plan_mode=True, attachments=[note])
    assert first_prompt(local) == ("Plan: Slow\n\nFix it", "deep", True, [note])


def test_the_form_is_the_same_on_the_board_on_a_task_and_on_its_own_page(local, member):
    client, board, task = browser_of(member), f"/workspaces/{local.workspace.pk}", f"/tasks/{local.task().pk}"
    tabs = [
        Tab(client, "/tasks/new"),
        Tab(client, board, f"{board}/new-task"),
        Tab(client, task, f"/tasks/new?workspace={local.workspace.pk}"),
        Tab(client, task, f"{task}/new-session"),
    ]
    for tab in tabs:
        for _ in range(2):
            place = tab.save(prompt="Fix it", model="deep", effort="low", plan_mode="on", when="now")["Location"]
        [entry] = LocalSession(local, Session.objects.get(task=place.removeprefix("/tasks/"))).status()["starting"]
        assert (entry["model"], entry["metadata"]) == ("deep", {"effort": "low"})
    assert Task.objects.count() == Session.objects.count() == Entry.objects.count() == len(tabs)


def test_a_card_starts_nothing_and_drops_no_file(local, member, note):
    client, route = browser_of(member), f"/workspaces/{local.workspace.pk}/new-task"
    with_file = {"prompt": "Fix it", "when": "later", "attachments": note["attachment_id"]}
    answer = client.post(route, with_file, headers={"X-Requested-With": "fetch"})
    assert "Start with one, or leave them out" in answer.json()["errors"]["__all__"]
    client.post(route, {"title": "A card", "prompt": "Words"})
    assert (Task.objects.get().description, Session.objects.exists()) == ("Words", False)


def test_a_base_is_chosen_from_the_branches_until_the_worktree_is_cut(local, member, stranger, tmp_path, settings):
    settings.WORKTREES = tmp_path / "worktrees"
    checkout = Checkout.create(tmp_path, {"a.txt": "a"})
    checkout.git("update-ref", "refs/remotes/origin/fix/login", "HEAD")
    checkout.git("remote", "add", "origin", str(tmp_path))
    client, route, task = browser_of(member), f"/workspaces/{local.workspace.pk}/branches", local.task()
    assert client.get(route).json() == {"branches": ["main", "fix/login"]}
    assert browser_of(stranger).get(route).status_code == 404

    late, tab = (Tab(client, f"/tasks/{task.pk}/new-session") for _ in range(2))
    assert "no branch named" in tab.save(base_branch="nowhere").text
    tab.save(base_branch="fix/login")
    prepare_folder(task.pk)
    assert Worktree.objects.get().base_branch == "fix/login"
    assert "cut from its base already" in late.save(base_branch="main").text
    assert Session.objects.count() == 1
