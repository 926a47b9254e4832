from playwright.sync_api import expect

from tests.support.browser import assert_sound, assert_sound_on_both, assert_touch_targets
from tests.support.task_page import TaskPage

# Far enough apart for the first request to have left.
CLICK_TWICE = """async button => {
    for (const _ of [1, 2]) await new Promise(done => setTimeout(done, 300, button.click()));
}"""


def test_home_follows_a_task_from_its_start_to_its_end(tabs, phone, project):
    page = phone
    page.goto("/")
    expect(page.get_by_text("No open tasks")).to_be_visible()
    assert_sound_on_both(page)

    other = page.context.new_page()
    other.goto("/")
    other.get_by_role("link", name="New task").click()
    other.get_by_label("First prompt").fill("Tidy up\n[hold start][ask][fail]")
    assert_sound_on_both(other)
    # Counted in the browser, since the server may drop a request that the second click has cancelled.
    methods = []
    other.on("request", lambda request: methods.append(request.method))
    project.server.process.suspend()
    try:
        other.get_by_role("button", name="Start").evaluate(CLICK_TWICE)
    finally:
        project.server.process.resume()
    task = TaskPage(other)
    assert methods.count("POST") == project.server.ok("GET", "/api/tasks")["total"] == 1
    task.send("next")
    page.get_by_role("link", name="Working 1").click()
    expect(page.locator("#others li")).to_contain_text(["Scripted is working."])

    project.touch("start")
    expect(page.locator("#needs li")).to_contain_text(["Run make clean"])
    expect(page).to_have_title("(1) · Home · Kandev")
    assert_touch_targets(page)
    assert_sound_on_both(page)
    task.press(task.button("Reject"))
    expect(page.locator("#needs li")).to_contain_text(["The last turn failed. the model refused"])
    task.press(task.button("Skip it"))
    expect(page.locator("#ready li")).to_contain_text(["Echo: next"])
    expect(page.locator("#needs")).to_have_count(0)

    tabs.expect_error("status of 401")
    other.get_by_role("button", name="Account: admin").click()
    other.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_task_gets_its_first_session_and_is_handed_over(desktop, project):
    second = project.add_agent("Second")
    task_id = project.task("Notes", description="[hold gate]")
    watcher = desktop.context.new_page()
    for page in (watcher, desktop):
        page.goto(f"/tasks/{task_id}")
    assert_sound(desktop)
    desktop.get_by_role("button", name="Start").click()
    task = TaskPage(desktop)
    expect(TaskPage(watcher).messages).to_contain_text("Echo: [hold gate]")
    task.send("for the next agent")
    watcher.get_by_role("textbox", name="Prompt").fill("a draft")

    task.button("Session: Scripted").click()
    task.button("Hand over").click()
    expect(desktop.get_by_role("dialog").get_by_label("Agent")).to_have_value(second)
    assert_sound(desktop)
    desktop.get_by_role("dialog").get_by_role("button", name="Hand over").click()
    expect(task.button("Session: Second")).to_be_visible()
    expect(desktop.locator("#other-turn")).to_contain_text("Scripted is in a turn")
    expect(task.queue).to_contain_text("wait for a turn in another")
    assert_sound(desktop)
    project.touch()
    expect(task.messages.locator(".answer")).to_contain_text("You are taking this task over")
    assert project.prompts()[-1].endswith("What to do now:\n\nfor the next agent")

    # The other tab never changes its session by itself, even over a reload.
    expect(watcher.get_by_text("The task is now in another session, with Second.")).to_be_visible()
    watcher.reload()
    expect(TaskPage(watcher).box).to_have_value("a draft")
    watcher.get_by_role("button", name="Make current").click()
    expect(desktop.get_by_text("The task is now in another session, with Scripted.")).to_be_visible()


def test_a_first_prompt_outlasts_a_reload_but_not_its_task(desktop, project):
    desktop.goto("/")
    desktop.get_by_role("link", name="New task").click()
    desktop.wait_for_url("**/tasks/new*")
    form, box = desktop.url, desktop.get_by_label("First prompt")
    box.fill("Tidy up")
    desktop.reload()
    expect(box).to_have_value("Tidy up")
    desktop.get_by_role("button", name="Start").click()
    expect(TaskPage(desktop).messages.locator(".answer")).to_have_text("Echo: Tidy up")
    desktop.goto(form)
    expect(box).to_have_value("")


def test_open_pages_follow_their_account_into_a_workspace_and_out_of_it(tabs, project):
    tabs.expect_error("status of 404")
    session, route = project.session(), f"/api/workspaces/{project.workspace['id']}"
    home = tabs.open(project.server, "stranger")
    board, talk = home.context.new_page(), home.context.new_page()
    for page, path in [(home, "/"), (board, "/board")]:
        page.goto(path)
        expect(page.get_by_text("No workspace yet")).to_be_visible()

    project.server.ok("PATCH", route, members=["admin", "stranger"])
    expect(home.get_by_role("link", name="New task")).to_be_visible()
    expect(board.get_by_role("heading", name="Work", exact=True)).to_be_visible()
    task = TaskPage(talk, session)
    task.box.fill("a draft")

    project.server.ok("PATCH", route, members=["admin"])
    for page in (home, board):
        expect(page.get_by_text("No workspace yet")).to_be_visible()
    expect(talk.locator("#gone")).to_be_visible()

    project.server.ok("PATCH", route, members=["admin", "stranger"])
    expect(talk.locator("#gone")).to_be_hidden()
    task.settled()
    expect(task.box).to_have_value("a draft")
