from playwright.sync_api import expect

from tests.support.browser import assert_sound, assert_touch_targets


class BoardPage:
    def __init__(self, page, project):
        self.page, self.project = page, project
        page.goto("/board")

    def step(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def card(self, title):
        return self.page.get_by_role("listitem").filter(has=self.page.get_by_role("link", name=title, exact=True))

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def shows(self, step, *titles):
        expect(self.step(step).locator(".title")).to_have_text(list(titles))

    def history(self, task):
        return [move["to_step"] for move in self.project.server.ok("GET", f"/api/tasks/{task}/history")["history"]]

    def redraw(self, title):
        """Have somebody else add a task, and wait until it shows."""
        self.project.task(title)
        expect(self.card(title)).to_be_attached()


def middle(locator):
    box = None
    # There is none for a card that a redraw has just replaced.
    while not box:
        box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_the_board_by_mouse(project, desktop):
    board, mouse = BoardPage(desktop, project), desktop.mouse
    expect(board.step("Backlog")).to_contain_text("No tasks yet")
    assert_sound(desktop)
    board.button("New task").click()
    desktop.get_by_label("Title").fill("<b>Fix</b> it")
    board.button("Add to board").click()
    board.shows("Backlog", "<b>Fix</b> it")
    task = board.card("<b>Fix</b> it").get_attribute("data-task")

    def drag_to(step):
        mouse.move(*middle(board.card("<b>Fix</b> it")))
        mouse.down()
        mouse.move(*middle(board.step(step)), steps=8)
        expect(board.step(step)).to_contain_class("target")

    drag_to("Done")
    desktop.keyboard.press("Escape")
    mouse.up()
    drag_to("Review")
    mouse.up()
    board.shows("Review", "<b>Fix</b> it")

    board.button("Actions for <b>Fix</b> it").click()
    assert_sound(desktop)
    board.button("In progress").click()
    board.shows("In progress", "<b>Fix</b> it")
    assert board.history(task) == ["Review", "In progress"]

    board.button("Actions for <b>Fix</b> it").click()
    desktop.get_by_role("link", name="Step history").click()
    expect(desktop.locator(".list .title")).to_have_text(["Review → In progress", "Backlog → Review"])
    assert_sound(desktop)
    desktop.goto("/board")
    mouse.click(*middle(board.card("<b>Fix</b> it")))
    desktop.wait_for_url(f"/tasks/{task}")
    expect(desktop.get_by_role("heading", level=1)).to_have_text("<b>Fix</b> it")


def test_the_board_by_keyboard_with_a_pending_move(project, desktop):
    task = project.busy_session("next")["task_id"]
    board, keys = BoardPage(desktop, project), desktop.keyboard
    expect(board.card("Task")).to_contain_text("Running 1 queued Scripted")

    def carry(*presses):
        board.button("Move Task").focus()
        for key in ("Space", *presses):
            keys.press(key)

    carry("ArrowRight", "Escape")
    expect(desktop.locator("#spoken")).to_have_text("Not moved")
    carry("ArrowRight", "Enter")
    expect(board.card("Task")).to_contain_text("Moves to In progress when this turn ends")
    assert_sound(desktop)
    for key in ("Tab", "Tab", "Tab", "Enter"):
        keys.press(key)
    expect(board.button("Withdraw")).to_be_hidden()

    carry("ArrowRight", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft")
    expect(desktop.locator("#spoken")).to_have_text("Over Review")
    board.redraw("Meanwhile")
    keys.press("Space")
    expect(board.card("Task")).to_contain_text("Moves to Review")
    board.shows("Backlog", "Meanwhile", "Task")

    project.touch()
    board.shows("Review", "Task")
    expect(board.button("Move Task")).to_be_focused()
    assert board.history(task) == ["Review"]


def test_the_board_by_touch(project, phone):
    task = project.task("Carry me")
    board, screen = BoardPage(phone, project), phone.context.new_cdp_session(phone)
    assert_sound(phone)
    assert_touch_targets(phone)

    def touch(kind, *point):
        points = [dict(zip("xy", point, strict=True))] if point else []
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    x, y = middle(board.button("Move Carry me"))
    touch("touchStart", x, y)
    for further in (30, 60):
        touch("touchMove", x + further, y)
    expect(board.step("Backlog")).to_contain_class("target")
    # Held at the edge, it scrolls the board.
    touch("touchMove", 370, y)
    expect(board.step("Done")).to_be_in_viewport(ratio=0.99)
    project.task("Meanwhile")
    touch("touchEnd")
    board.shows("Done", "Carry me")

    board.button("Actions for Carry me").tap()
    assert_touch_targets(phone)
    board.button("Review").tap()
    board.shows("Review", "Carry me")
    assert board.history(task) == ["Done", "Review"]

    board.button("Actions for Carry me").tap()
    board.button("Archive").tap()
    expect(phone.get_by_text("Archived “Carry me”.")).to_be_visible()
    phone.get_by_role("link", name="Archived").tap()
    phone.wait_for_url("**/archived")
    assert_sound(phone)
    board.button("Unarchive").tap()
    phone.wait_for_url(f"/tasks/{task}")
    expect(phone.get_by_role("heading", level=1)).to_have_text("Carry me")


def test_the_step_editor_and_its_template(project, phone):
    page, board = phone, BoardPage(phone, project)
    page.get_by_role("link", name="Edit steps").click()
    page.get_by_label("Test command").fill("test -n one\ntest two = two")
    board.button("Use this template").click()
    board.button("Move Done up").click()
    expect(page.locator(".list .title")).to_have_text(["Backlog", "Implement", "Test", "Done", "Review"])
    assert_sound(page)

    page.get_by_role("link", name="Add a step").click()
    page.get_by_label("Name").fill("review")
    board.button("Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Another step has this name")
    assert_sound(page)
    page.get_by_role("link", name="Cancel").click()
    page.get_by_role("link", name="Done").click()
    board.button("Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.locator(".list .title")).to_have_count(4)

    page.goto("/board")
    board.button("New task").click()
    page.get_by_label("Title").fill("Go")
    page.get_by_label("Step", exact=True).select_option(label="Implement")
    board.button("Add to board").click()
    board.shows("Review", "Go")
