"""Forms that are stale, or posted twice."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from kandev.accounts.models import User
from kandev.workbench.views import people
from kandev_queue.models import SavedPrompt
from kandev_sessions.models import Session
from kandev_tasks.models import AgentProfile, Task, Workspace
from kandev_worktrees.models import Worktree
from tests.support.forms import Tab, browser_of
from tests.support.server import PASSWORD

NEW_PASSWORD = "another good phrase"


def test_a_stale_workspace_form_changes_only_what_was_changed_in_it(local, admin, member, stranger):
    route = f"/settings/workspaces/{local.workspace.pk}"
    stale, other = Tab(browser_of(admin), route), Tab(browser_of(admin), route)
    other.save(members=[admin.pk], setup_command="make\r\nmake test", use_worktrees=[])

    assert stale.save(name="Renamed", members=[admin.pk, member.pk, stranger.pk]).status_code == 302
    saved = Workspace.objects.get()
    assert (saved.name, saved.setup_command, saved.use_worktrees) == ("Renamed", "make\nmake test", False)
    assert set(saved.members.all()) == {admin, stranger}


def test_a_stale_form_gives_no_access_back(admin, member):
    stale, other = (Tab(browser_of(admin), f"/settings/people/{member.pk}") for _ in range(2))
    other.save(active=[])
    stale.save(classifies="on")
    member.refresh_from_db()
    assert (member.is_active, member.user_permissions.count()) == (False, 1)


def test_a_field_that_both_changed_is_quoted_and_replaced_only_by_a_second_save(local, admin, member):
    task = local.task("Old")
    mine, same, theirs = (Tab(browser_of(admin), f"/tasks/{task.pk}", f"/tasks/{task.pk}/edit") for _ in range(3))
    theirs.save(title="<Theirs>", description="Their\r\nnotes")
    assert same.save(title="<Theirs>").status_code == 302

    assert "changed to “&lt;Theirs&gt;”" in mine.save(title="Mine").text
    assert Task.objects.get(pk=task.pk).title == "<Theirs>"
    assert mine.save().status_code == 302
    assert Task.objects.values_list("title", "description").get(pk=task.pk) == ("Mine", "Their\nnotes")


def test_a_secret_outlasts_errors_in_other_fields_and_never_shows(admin):
    tab = Tab(browser_of(admin), "/settings/people/new")
    tab.save(username="carl", password="short")
    assert "password-sealed" not in tab.values
    pages = [tab.save(username="admin", password=PASSWORD), tab.save(username="agent", password=NEW_PASSWORD)]
    pages.append(tab.save(username="no spaces"))
    assert not any(secret in page.text for page in pages for secret in (PASSWORD, NEW_PASSWORD))
    assert "required" not in next(line for line in pages[-1].text.split("<") if 'name="password"' in line)

    tab.save(username="carl")
    assert User.objects.get(username="carl").check_password(NEW_PASSWORD)


def test_a_form_that_is_posted_again_creates_nothing_but_a_fresh_one_does(local, admin, tmp_path):
    client, task = browser_of(admin), local.task()
    for route, typed, rows in [
        ("/settings/tokens", {"label": "CI"}, admin.tokens),
        ("/settings/workspaces/new", {"path": str(tmp_path)}, Workspace.objects),
        (f"/tasks/new?workspace={local.workspace.pk}", {"prompt": "Tidy up"}, Task.objects),
        (f"/tasks/{task.pk}/new-session", {}, Session.objects),
    ]:
        tab, before = Tab(client, route), rows.count()
        assert tab.save(**typed)["Location"] == tab.save()["Location"]
        assert rows.count() == before + 1, route
        Tab(client, route).save(**typed)
        assert rows.count() == before + 2, route


@pytest.mark.postgresql
def test_a_repeat_that_overtakes_the_first_answer_waits_for_it(admin, monkeypatch):
    tab, both_are_valid, create = (
        Tab(browser_of(admin), "/settings/people/new"),
        threading.Barrier(2),
        people.create_account,
    )

    def create_when_both_are_valid(*args, **kwargs):
        with pytest.raises(threading.BrokenBarrierError):
            both_are_valid.wait(1)
        return create(*args, **kwargs)

    def post(client):
        try:
            return client.post(tab.target, tab.values | {"username": "carl", "password": PASSWORD}).url
        finally:
            connection.close()

    monkeypatch.setattr(people, "create_account", create_when_both_are_valid)
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(post, [browser_of(admin), browser_of(admin)])) == {"/settings/people"}


def test_a_new_workspace_has_the_members_that_were_ticked(admin, member, tmp_path):
    Tab(browser_of(admin), "/settings/workspaces/new").save(path=str(tmp_path), members=[member.pk])
    assert list(Workspace.objects.get().members.all()) == [member]


def test_a_change_of_folder_says_which_tasks_stay_behind(local, admin):
    client, route = browser_of(admin), f"/settings/workspaces/{local.workspace.pk}"
    Worktree.objects.create(task=local.task(), stage=Worktree.Stage.IN_PLACE)
    assert "stay in" not in client.get(route).text
    Worktree.objects.create(task=local.task(), stage=Worktree.Stage.READY)
    assert "stay in this folder" in client.get(route).text
    assert f"stay in {local.workspace.path}," in client.get(Tab(client, route).save(path="/").url).text


@pytest.mark.parametrize("kind", ["step", "saved prompt", "schedule", "agent"])
def test_delete_leaves_what_was_changed_since_the_page_was_drawn(local, admin, kind):
    home, step = f"/workspaces/{local.workspace.pk}", local.workspace.steps.last()
    timing = {"name": "N", "cron": "@daily", "timezone": "UTC", "title": "T", "step": step}
    row, page = {
        "step": lambda: (step, f"{home}/steps"),
        "saved prompt": lambda: (SavedPrompt.objects.create(owner=admin, name="n", text="t"), "/settings/prompts"),
        "schedule": lambda: (local.workspace.schedules.create(author=admin, **timing), f"{home}/schedules"),
        "agent": lambda: (local.agent, "/settings/agents"),
    }[kind]()
    rows, route = type(row).objects.filter(pk=row.pk), f"{page}/{row.pk}"
    stale = Tab(browser_of(admin), route, f"{route}/delete")
    rows.update(name="theirs")
    stale.save()
    assert rows.exists()
    Tab(browser_of(admin), route, f"{route}/delete").save()
    assert not rows.exists()


def test_an_agent_that_another_hands_over_to_is_not_deleted(local, admin, api):
    AgentProfile.objects.create(name="First", command=["x"], on_limit="hand_over", fallback_agent=local.agent)
    answer = api(admin).delete(f"/api/agents/{local.agent.pk}")
    assert (answer.status_code, answer.json()["error"].startswith("First hands over")) == (409, True)
