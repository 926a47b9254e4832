from playwright.sync_api import expect

from tests.support.browser import assert_sound
from tests.support.task_page import TaskPage


def test_a_held_queue_offers_the_way_on(phone, project):
    project.server.ok("PATCH", f"/api/agents/{project.agent}", on_limit="pause")
    agent = project.session()
    shell = project.session("shell", agent["task_id"])
    project.add(shell, "sleep 600")
    project.until(shell, "running")
    project.server.ok("POST", f"/api/sessions/{agent['session_id']}/make-current", **agent)
    project.add(agent, "[fail]", "B")

    task = TaskPage(phone, agent)
    expect(task.queue).to_contain_text("wait for a turn in another")
    assert_sound(phone)
    task.press(task.button("Stop it"))

    task.press(task.button("Retry and continue"))
    expect(task.messages.locator(".prompt")).to_have_count(2)
    expect(task.button("Skip it")).to_be_enabled()
    assert_sound(phone)
    task.press(task.button("Skip it"))
    expect(task.messages).to_contain_text("Echo: B")
    assert project.prompts() == ["[fail]", "[fail]", "B"]
