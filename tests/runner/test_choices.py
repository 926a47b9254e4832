"""What an agent offers, and how a prompt's choices reach it."""

from importlib import import_module

import pytest

from kandev_runner.offers import offer_of, save_offer
from kandev_workflow.workspaces import create_workspace
from tests.support.forms import Tab, browser_of
from tests.support.schema import rolled_back

OFFERED = {"models_offered": [{"id": "deep", "name": "Deep"}], "efforts": {}}


def used(project):
    return [(line["model"], line["thought_level"]) for line in project.log("prompt")]


def run(project, session, *choices):
    for fields in choices:
        project.add(session, "go", **fields)
    project.until(session)


def test_a_profiles_model_and_a_prompts_effort_hold_for_what_they_were_chosen_for(project):
    server = project.server
    server.ok("PATCH", f"/api/agents/{project.agent}", model="deep")
    session = project.session()
    run(project, session, {"effort": "high"}, {}, {"model": "gone", "effort": "low"})
    assert used(project) == [("deep", "high"), ("deep", "medium"), ("deep", "low")]

    # The resumed agent says "low", which must not pass for its default.
    server.stop()
    server.start()
    run(project, session, {}, {"model": "fast", "effort": "high"})
    assert used(project)[3:] == [("deep", "medium"), ("fast", "medium")]
    assert "does not offer the effort “high”" in project.said(session, "notice")[-1]

    options = server.ok("GET", f"/api/sessions/{session['session_id']}/options")
    assert (options["default_model"], options["efforts"]["fast"]["levels"]) == ("deep", [])
    assert (options["efforts"]["deep"]["default"], len(options["efforts"]["deep"]["levels"])) == ("medium", 3)
    assert options["commands"][1] == {"name": "review", "description": "Review a branch", "hint": "branch name"}


def test_a_test_lists_the_models_and_an_unattended_agent_still_waits_for_its_plans_approval(project):
    server, route = project.server, f"/api/workspaces/{project.workspace['id']}/agents"
    server.ok("PATCH", f"/api/agents/{project.agent}", approve_all=True)
    assert server.ok("GET", route)["agents"][0]["options"] is None
    assert "offered" not in server.ok("POST", f"/api/agents/{project.agent}/test")
    assert [model["id"] for model in server.ok("GET", route, "member")["agents"][0]["options"]["models"]] == [
        "fast",
        "deep",
    ]
    assert server.http("GET", route, "stranger").status_code == 404

    session = project.session()
    for kind, attention in [("reject_once", "plan"), ("allow_once", "")]:
        project.add(session, "[propose]", plan_mode=True)
        project.answer(session, kind)
        project.until(session)
        assert server.ok("GET", f"/api/tasks/{session['task_id']}")["attention"] == attention


def test_one_workspaces_commands_never_show_in_another(local, admin, tmp_path):
    other = create_workspace(admin, name="Other", path=str(tmp_path))
    save_offer(local.agent.pk, other.pk, OFFERED | {"commands": [{"name": "private"}]})
    offer = offer_of(local.agent, local.workspace.pk)
    assert (offer.models_offered, offer.commands) == (OFFERED["models_offered"], [])
    assert offer_of(local.agent, other.pk).commands == [{"name": "private"}]


@pytest.mark.django_db(transaction=True)
def test_an_upgrade_makes_an_offer_of_what_the_latest_session_noted(local):
    sessions = {model: local.session().identity.session_id for model in ("earlier", "latest")}
    with rolled_back(("kandev_runner", "0004_agents_offers")) as apps:
        for model, session_id in sessions.items():
            apps.get_model("kandev_runner", "AgentContext").objects.create(session_id=session_id, default_model=model)
        for _ in range(2):
            import_module("kandev_runner.migrations.0003_offers_from_sessions").copy_offers(apps, None)
    assert offer_of(local.agent, local.workspace.pk).default_model == "latest"


def test_the_profiles_lists_hold_what_is_offered_and_what_was_stored(local, admin):
    local.agent.mode = "typed-by-hand"
    local.agent.save()
    save_offer(local.agent.pk, None, OFFERED | {"modes": [{"id": "https://example.org/modes#plan", "name": "Plan"}]})
    client, route = browser_of(admin), f"/settings/agents/{local.agent.pk}"
    assert '<option value="plan">Plan</option>' in client.get(route).text
    Tab(client, route).save(model="deep")
    local.agent.refresh_from_db()
    assert (local.agent.mode, local.agent.model) == ("typed-by-hand", "deep")
