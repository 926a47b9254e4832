import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from django.test import Client

from kandev.accounts import people
from kandev.accounts.models import User
from kandev.core.errors import NotFound
from kandev_sessions.models import Session
from kandev_tasks.models import AgentProfile, Task
from tests.support.server import PASSWORD


def test_only_the_printed_link_creates_the_admin_and_only_once(client, transactional_db):
    link, account = f"/setup/{people.setup_secret()}", {"username": "owner", "password": PASSWORD}
    assert client.post(f"/setup/{'0' * 32}", account).status_code == 404
    assert "too short" in client.post(link, account | {"password": "x"}).text
    assert "reserved" in client.post(link, account | {"username": "Agent"}).text
    assert client.post(link, account).url == "/setup/folder"
    assert client.post(link, account | {"username": "latecomer"}).url == "/"
    assert list(User.objects.values_list("username", "is_superuser")) == [("owner", True)]

    # The browser dropped the first answer, with its cookie, for a second click.
    same_browser, latecomer = Client(), Client()
    assert same_browser.post(link, account, follow=True).request["PATH_INFO"] == "/setup/folder"
    assert latecomer.post(link, account | {"password": "a wrong guess"}, follow=True).request["PATH_INFO"] == "/sign-in"


@pytest.mark.postgresql
def test_two_posts_at_once_make_one_admin(transactional_db, monkeypatch):
    secret, both_looked, create = people.setup_secret(), threading.Barrier(2), people.create_account

    def create_when_both_have_looked(*args, **kwargs):
        with pytest.raises(threading.BrokenBarrierError):
            both_looked.wait(1)
        return create(*args, **kwargs)

    def post(name):
        try:
            return people.create_first_admin(secret, name, PASSWORD)
        except NotFound:
            return None
        finally:
            connection.close()

    monkeypatch.setattr(people, "create_account", create_when_both_have_looked)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(post, ["owner", "latecomer"])).count(None) == 1
    assert User.objects.count() == 1


def test_a_preset_keeps_its_own_variables_beside_the_key(client, admin, tmp_path):
    client.force_login(admin)
    last_step = client.post("/setup/folder", {"path": str(tmp_path)}).url
    assert client.post("/setup/folder", {"path": f"{tmp_path}/"}).url == last_step
    opened = client.post(last_step, {"agent": "opencode", "env": "API_KEY=secret"})
    session = Session.objects.get()
    assert opened.url == f"/tasks/{session.task_id}"
    assert session.agent.env.keys() == {"OPENCODE_PERMISSION", "API_KEY"}
    assert session.task.workspace.name == tmp_path.name[:100]

    # Back, to the same choice with another key, and then to another choice.
    assert client.post(last_step, {"agent": "opencode", "env": "API_KEY=better"}).url == opened.url
    assert Session.objects.get().agent.env["API_KEY"] == "better"
    assert client.post(last_step, {"agent": "shell"}).url == opened.url
    assert Session.objects.get(is_current=True).is_shell
    assert (Task.objects.count(), AgentProfile.objects.count()) == (1, 2)
