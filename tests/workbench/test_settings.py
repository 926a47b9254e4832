import pytest
from django.forms import ValidationError
from hypothesis import given
from hypothesis import strategies as st

from kandev.accounts.models import User
from kandev.accounts.tokens import issue_token
from kandev.core.wakeups import account_topic
from kandev.workbench.forms.agents import parse_variables
from kandev_tasks.models import AgentProfile
from tests.support.forms import Tab, browser_of
from tests.support.queues import announcements, every_row
from tests.support.server import PASSWORD

NEW_PASSWORD = "another good phrase"


def test_only_admins_manage_agents_workspaces_and_people(local, member):
    client, before = browser_of(member), every_row()
    agent, workspace = f"agents/{local.agent.pk}", f"workspaces/{local.workspace.pk}"
    routes = [
        "agents",
        "agents/new",
        agent,
        f"{agent}/test",
        f"{agent}/delete",
        "workspaces",
        "workspaces/new",
        workspace,
    ]
    routes += ["people", "people/new", f"people/{member.pk}"]
    for route in [*(f"/settings/{each}" for each in routes), "/setup/folder", f"/setup/agent/{local.workspace.pk}"]:
        assert client.post(route, {"admin": "on", "active": "on"}).status_code == 403, route
    assert every_row() == before
    assert not User.objects.get(pk=member.pk).is_superuser


@pytest.mark.parametrize(
    "how",
    ["sign-out", "admin's sign-out", "revoke", "deactivate", "own password", "new password", "admin site", "leave"],
)
def test_whatever_ends_access_makes_sockets_check_at_once(how, local, admin, member):
    issue_token(member)
    own, admins, person = browser_of(member), browser_of(admin), f"/settings/people/{member.pk}"
    passwords = {"password1": NEW_PASSWORD, "password2": NEW_PASSWORD, "usable_password": "true"}
    client, route, data = {
        "sign-out": (own, "/sign-out", {}),
        "admin's sign-out": (own, "/admin/logout/", {}),
        "revoke": (own, f"/settings/tokens/{member.tokens.get().pk}/revoke", {}),
        "deactivate": (admins, person, {"password": ""}),
        "own password": (own, "/settings/account", {"current": PASSWORD, "password": NEW_PASSWORD}),
        "new password": (admins, person, {"active": "on", "password": NEW_PASSWORD}),
        "admin site": (admins, f"/admin/accounts/user/{member.pk}/password/", passwords),
        "leave": (admins, f"/settings/workspaces/{local.workspace.pk}", {"path": "/", "members": [admin.pk]}),
    }[how]
    with announcements() as topics:
        assert client.post(route, data).status_code == 302
    assert account_topic(member.pk) in topics


def test_a_new_password_signs_out_the_other_browsers_alone(member):
    here, there = browser_of(member), browser_of(member)
    assert "not your current" in here.post("/settings/account", {"current": "no", "password": NEW_PASSWORD}).text
    here.post("/settings/account", {"current": PASSWORD, "password": NEW_PASSWORD})
    assert (here.get("/").status_code, there.get("/").status_code) == (200, 302)


def test_an_admin_cannot_take_their_own_rights_away(admin):
    assert browser_of(admin).post(f"/settings/people/{admin.pk}", {"classifies": "on"}).status_code == 302
    assert User.objects.filter(pk=admin.pk, is_superuser=True, is_active=True).exists()


def test_a_new_person_can_be_given_routing_alone(admin):
    client, person = browser_of(admin), {"username": "colleague", "password": PASSWORD, "classifies": "on"}
    client.post("/settings/people/new", person)
    colleague = User.objects.get(username="colleague")
    assert (colleague.is_superuser, colleague.has_perm("kandev_routing.classify")) == (False, True)
    assert "already exists" in client.post("/settings/people/new", person).text


def test_nobody_revokes_anothers_token(admin, member):
    issue_token(member)
    assert browser_of(admin).post(f"/settings/tokens/{member.tokens.get().pk}/revoke").status_code == 404


def test_an_agents_variables_are_kept_and_never_shown(admin):
    client, agent = browser_of(admin), {"name": "Mine", "command": "run 'an agent'"}
    refused = client.post("/settings/agents/new", agent | {"env": "KEY=hunter2\nnonsense"})
    assert "Line 2 is not NAME=value." in refused.text
    client.post("/settings/agents/new", agent | {"env": "KEY=hunter2\r\nOLD=1"})
    route = f"/settings/agents/{AgentProfile.objects.get(name='Mine').pk}"
    client.post(route, agent | {"kept": ["KEY"], "env": "NEW=2"})

    saved = AgentProfile.objects.get(name="Mine")
    assert (saved.command, saved.env) == (["run", "an agent"], {"KEY": "hunter2", "NEW": "2"})
    assert "hunter2" not in refused.text + client.get(route).text + client.get("/settings/agents").text


def test_a_typed_key_outlasts_every_error_and_a_stale_form_undoes_nothing(admin):
    client = browser_of(admin)
    tab = Tab(client, "/settings/agents/new")
    pages = [
        tab.save(name="Mine", command="run 'unclosed", env="FIRST=hunter1"),
        tab.save(command="THIRD=hunter3 run", env="SECOND=hunter2\nnonsense"),
        tab.save(env="KANDEV_HOME=/elsewhere"),
    ]
    assert [page.status_code for page in pages] == [200] * 3
    assert not [page for page in pages if "hunter1" in page.text or "hunter2" in page.text]
    tab.save()
    mine = AgentProfile.objects.get(name="Mine")
    assert (mine.command, mine.env) == (["run"], {"FIRST": "hunter1", "SECOND": "hunter2", "THIRD": "hunter3"})

    stale, other = (Tab(client, f"/settings/agents/{mine.pk}") for _ in range(2))
    other.save(env="NEW=1", kept=["FIRST"], mode="default")
    stale.save(name="Renamed")
    mine.refresh_from_db()
    assert (mine.name, mine.mode, mine.env) == ("Renamed", "default", {"FIRST": "hunter1", "NEW": "1"})


@given(
    st.dictionaries(st.from_regex(r"[A-Z_]{1,5}", fullmatch=True), st.text("a=# é$", max_size=8)),
    st.sampled_from(['{}="{}"\n', "export {}='{}'\r\n", '# note\n\n  {} = "{}" \n']),
)
def test_variables_are_read_as_people_write_them(variables, line):
    assert parse_variables("".join(line.format(*each) for each in variables.items())) == variables


@given(st.text())
def test_any_other_text_is_read_or_refused_by_line(text):
    try:
        assert all("\n" not in name + value for name, value in parse_variables(text).items())
    except ValidationError as error:
        assert 1 <= error.params["number"] <= text.count("\n") + 1  # noqa: PT017
