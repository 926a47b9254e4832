import pytest

from kandev_queue.models import Turn
from kandev_queue.plans import PlanAwaited
from kandev_queue.prompts import Sender
from kandev_queue.queues import locked_queue
from kandev_sessions.models import Session
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile, Task
from kandev_tools.agent_prompts import send_prompt
from kandev_workflow.moves import request_move
from kandev_workflow.sessions import start_session
from kandev_workflow.turn_end import finish_turn
from tests.support.forms import browser_of
from tests.support.queues import LocalSession


@pytest.fixture
def line(local):
    """In a step that moves on when its agent is done."""
    first, second = local.workspace.steps.all()[:2]
    first.on_done = second
    first.save()
    return local.session()


def plan(line, *behind, outcome=Turn.Outcome.COMPLETED):
    line.add("Plan it", plan_mode=True, model="deep", effort="high")
    line.send()
    for text in behind:
        line.add(text)
    with locked_queue(line.identity) as queue:
        finish_turn(queue, line.generation(), outcome, plan_is_open=True)
    return line.generation()


def approve(client, line, generation):
    body = {"session_incarnation_id": line.identity.session_incarnation_id, "turn_generation": generation}
    return client.post(f"/api/sessions/{line.identity.session_id}/approve-plan", body)


def test_a_plan_keeps_the_task_in_its_step_until_it_is_carried_out_once(line, api, member, stranger):
    generation = plan(line)
    assert Task.objects.values_list("attention", "step__position").get() == ("plan", 0)
    assert [item.status.label for item in browser_of(member).get("/").context["items"]] == ["Plan ready"]

    line.do("auto_run.set", enabled=False)
    assert approve(api(stranger), line, generation).status_code == 404
    [entry] = approve(api(member), line, generation).json()["starting"]
    assert (entry["model"], entry["plan_mode"], entry["metadata"]) == ("deep", False, {"effort": "high"})
    assert approve(api(member), line, generation).json()["code"] == "no_open_plan"
    assert line.run_dry() == ["Plan it", "The plan is approved. Carry it out."]
    assert Task.objects.values_list("attention", "step__position").get() == ("", 1)


def test_a_tab_that_shows_an_earlier_plan_approves_nothing(line, api, member):
    earlier, _later = plan(line), plan(line)
    assert approve(api(member), line, earlier).status_code == 409


def test_a_plan_that_is_being_changed_is_not_approved(line, api, member):
    generation = plan(line)
    line.do("auto_run.set", enabled=False)
    line.add("Leave the tests alone", plan_mode=True)
    assert approve(api(member), line, generation).status_code == 409


def test_only_the_session_that_made_a_plan_offers_to_approve_it(local, line, member):
    plan(line)
    local.session(line.identity.task_id)
    client, route = browser_of(member), f"/tasks/{line.identity.task_id}/header"
    assert "data-plan" not in client.get(route).text
    assert 'data-plan="1"' in client.get(route, {"session": line.identity.session_id}).text


def test_a_failed_plan_and_one_with_prompts_behind_it_ask_for_nobody(line):
    plan(line, outcome=Turn.Outcome.FAILED)
    assert Task.objects.get().attention == ""
    plan(line, "Now do it")
    assert (Task.objects.get().attention, line.starting()) == ("", ["Now do it"])


def test_prompts_with_other_choices_are_not_folded(local):
    session = local.busy_session()
    session.do("auto_merge.set", enabled=True)
    for fields in ({"effort": "high"}, {"effort": "high"}, {}, {"plan_mode": True}):
        session.add("A", **fields)
    assert session.waiting() == ["A\n\nA", "A", "A"]


def test_a_command_before_or_after_the_end_of_planning_leaves_the_plan_open(line, api, member):
    plan(line, "/compact")
    line.run_dry()
    line.add("/context")
    assert line.run_dry() == ["Plan it", "/compact", "/context"]
    assert Task.objects.values_list("attention", "step__position").get() == ("plan", 0)
    assert 'data-plan="3"' in browser_of(member).get(f"/tasks/{line.identity.task_id}/header").text
    assert approve(api(member), line, 3).status_code == 200


def test_a_script_on_the_side_leaves_the_plan_open(local, line, api, member):
    generation = plan(line)
    shell = LocalSession(local, start_session(line.identity.task_id, AgentProfile.objects.get(pk=SHELL), current=False))
    shell.add("git status", aside=True)
    assert shell.run_dry() == ["git status"]
    assert approve(api(member), line, generation).status_code == 200


def test_no_agent_gets_around_the_approval_of_a_plan(local, line):
    other, task_id = local.session().identity, line.identity.task_id

    def assert_refused():
        with pytest.raises(PlanAwaited):
            send_prompt(other, task_id, "Go ahead")

    line.add("Plan it", plan_mode=True)
    assert_refused()
    line.send()
    assert_refused()
    assert request_move(task_id, local.workspace.steps.all()[1].pk, Sender.agent(task_id), "", line.identity)
    with locked_queue(line.identity) as queue:
        finish_turn(queue, line.generation(), Turn.Outcome.COMPLETED, plan_is_open=True)
    assert Task.objects.values_list("attention", "step__position").get(pk=task_id) == ("plan", 0)
    assert_refused()


@pytest.mark.parametrize("choice", [{"plan_mode": "on"}, {"model": "deep"}])
def test_choices_with_no_prompt_to_go_with_are_refused_and_not_dropped(local, member, choice):
    session, client = local.session(), browser_of(member)
    fields = {"title": "Later", "agent": Session.objects.get().agent_id, **choice}
    for when in ("later", "now"):
        answer = client.post(f"/workspaces/{local.workspace.pk}/new-task", fields | {"when": when})
        assert "go with a first prompt" in answer.text
    assert Task.objects.get().pk == session.identity.task_id
