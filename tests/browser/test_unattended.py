import re

from playwright.sync_api import expect

from tests.support.browser import assert_sound
from tests.support.task_page import TaskPage


def test_a_limit_a_start_time_and_another_task_each_hold_a_queue_in_plain_sight(phone, project):
    project.server.ok("PATCH", f"/api/agents/{project.agent}", on_limit="pause")
    session = project.busy_session("[once limit Usage limit reached. Try again in 2 hours.]", "B")
    project.task("Earlier")
    project.touch()
    task, timer = TaskPage(phone, session), phone.locator("#timer")
    at_reset = phone.get_by_role("button", name=re.compile("Continue at"))
    expect(at_reset).to_be_visible()
    expect(task.button("Skip it")).to_be_in_viewport(ratio=1)
    task.press(at_reset)
    expect(timer.get_by_role("timer")).to_contain_text(re.compile(r"in [12]:\d\d:\d\d"))
    assert_sound(phone)
    task.press(timer.get_by_role("button", name="Try now"))
    expect(task.messages).to_contain_text("Echo: B")
    assert project.prompts()[-2].startswith("[Automatic]")

    task.press(task.button("Task actions")), task.press(task.button("Start later"))
    task.press(phone.get_by_role("dialog").get_by_role("button", name="Save"))
    expect(timer).to_contain_text(re.compile(r"2:00\sAM"))
    expect(phone.get_by_role("dialog")).to_be_hidden()
    task.send("C"), task.shows("C")

    task.press(task.button("Task actions")), task.press(task.button("Edit task"))
    phone.get_by_role("checkbox", name="Earlier").check()
    task.press(phone.get_by_role("dialog").get_by_role("button", name="Save"))
    expect(phone.locator("#waits")).to_contain_text("Waits for Earlier")
    task.settled(), task.press(timer.get_by_role("button", name="Cancel"))
    expect(timer).to_be_hidden()
    expect(phone.get_by_text("until other tasks are finished")).to_be_visible()

    phone.goto(f"/workspaces/{project.workspace['id']}")
    expect(phone.get_by_text("Waits for Earlier")).to_be_visible()
    phone.goto(f"/tasks/{session['task_id']}/usage")
    totals = phone.get_by_role("row", name="In all").get_by_role("cell")
    expect(totals).to_have_text(["4", re.compile("0:"), "–", "–", "–"])
    assert_sound(phone)
