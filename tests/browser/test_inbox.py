from playwright.sync_api import expect

from tests.support.browser import assert_sound, assert_touch_targets
from tests.support.inbox import InboxPage, clear_inbox_backlog, without_sandbox
from tests.support.repositories import Checkout
from tests.support.review_backlog import ReviewBacklog
from tests.support.scripted_model import ScriptedModel
from tests.support.slow_connection import SlowConnection
from tests.support.waiting import wait_for


def test_a_morning_is_cleared_by_keys_alone(project, desktop):
    clear_inbox_backlog(project, desktop, by_touch=False, count=1, breaking=0, conflicting=0)


def state_of(project, task):
    return project.server.ok("GET", f"/api/tasks/{task}")["status"]["state"]


def ran(project, title, prompt, state="ready"):
    task = project.task(title, agent_id=project.agent, prompt=prompt)
    wait_for(lambda: state_of(project, task) == state, f"{title} to be {state}")
    return task


def test_live_updates_leave_the_reader_alone_and_a_approves_only_what_was_shown(project, desktop, tabs):
    without_sandbox(project)
    base = Checkout.create(project.folder, {"app.py": "one\n"})
    first, second = ran(project, "First", "[sh echo 1 > first.txt]"), ran(project, "Second", "[sh echo 2 > second.txt]")
    folder = Checkout(project.log("session/new")[1]["cwd"])
    with desktop.expect_response(f"**/{second}/diff"):
        inbox, keys = InboxPage(desktop), desktop.keyboard
    assert inbox.shown() == "First"
    # The diff that was fetched ahead is shown only if the task's files are still those.
    folder.write({"later.txt": "later\n"})
    project.server.ok("GET", f"/api/tasks/{second}/changes")
    keys.press("j")
    assert (inbox.shown(), "later.txt" in inbox.pane.inner_text()) == ("Second", True)
    with desktop.expect_response(f"**/{second}/diff"):
        keys.press("k")
    with SlowConnection(desktop).slow_requests("/diff"):
        keys.press("j")
        assert inbox.shown() == "Second"
    keys.press("r"), keys.type("half a thought")

    failed = ran(project, "Broken <b>", "[once credit No credit]", "needs_you")
    expect(inbox.rows.get_by_role("link")).to_have_text(["Broken <b>", "First", "Second"])
    keys.type(", and the rest")
    expect(inbox.title).to_have_text("Second")
    desktop.reload()
    expect(inbox.reply).to_have_value("half a thought, and the rest")
    assert inbox.shown() == "Second"
    assert_sound(desktop)

    # Edited behind the page's back: the server refuses, and the page then shows what is there.
    tabs.expect_error("status of 409")
    folder.write({"unseen.txt": "unseen\n"})
    keys.press("a")
    expect(desktop.locator("#changed")).to_be_visible()
    expect(inbox.pane).to_contain_text("unseen.txt")
    # The page has drawn another diff by itself, so the next yes may still be meant for the old one.
    keys.press("a")
    expect(desktop.get_by_text("This has just changed, so nothing was done.")).to_be_visible()
    assert state_of(project, second) == "ready"
    keys.press("a")
    inbox.left(second)
    wait_for(lambda: state_of(project, second) == "done", "the merge")
    assert base.read("unseen.txt") == "unseen\n"

    assert inbox.shown() == "Broken <b>"
    keys.press("a"), keys.press("t")
    inbox.left(failed)
    expect(desktop.locator("#ready .row")).to_have_count(2)
    assert inbox.shown() == "First"
    keys.press("e")
    expect(desktop.get_by_text("Archived 1 task. The unmerged work is kept.")).to_be_visible()
    keys.press("Control+z")
    expect(inbox.rows).to_have_count(2)

    keys.press("?")
    expect(desktop.get_by_role("dialog")).to_contain_text("Next and previous item")
    keys.press("Escape"), keys.press("k"), keys.press("X"), keys.press("a")
    expect(desktop.get_by_text("Broken <b>: It has no finished changes to approve.")).to_be_visible()
    expect(desktop.locator("#selected-count")).to_have_text("1 selected")
    keys.press("m"), keys.press("ArrowUp"), keys.press("Enter")
    wait_for(lambda: {state_of(project, task) for task in (first, failed)} == {"done"}, "the merge and the move")
    expect(desktop.get_by_role("heading", name="Nothing is waiting for you.")).to_be_visible()


def test_a_double_press_answers_once_and_leaves_the_next_item_alone(project, desktop):
    without_sandbox(project)
    first, second = (ran(project, name, f"[change {name}]", "needs_you") for name in ("one.py", "two.py"))
    desktop.clock.set_fixed_time(1_000_000)
    inbox, keys, posts = InboxPage(desktop), desktop.keyboard, []
    desktop.on("request", lambda sent: sent.method == "POST" and posts.append(sent.post_data_json["option_id"]))
    expect(inbox.rows.first.locator(".reason")).to_have_text("The agent asks for permission: Edit one.py")
    expect(inbox.pane).to_contain_text("Edit one.py")
    assert_sound(desktop)
    with SlowConnection(desktop).slow_requests():
        keys.press("1"), keys.press("a")
    inbox.left(first)
    expect(inbox.pane).to_contain_text("Edit two.py")
    keys.press("a"), keys.press("1")
    inbox.left(second)
    assert posts == ["no", "no"]


def test_a_host_is_allowed_the_tests_run_again_and_an_approval_is_withdrawn(project, desktop):
    with ScriptedModel() as service:
        morning, host = ReviewBacklog(project, 0, 0, 0), service.url.replace("http://127.0.0.1", "localhost")
        test = f"{morning.route}/steps/{morning.steps['Test']}"
        project.server.ok("PATCH", test, prompt=f"! curl -s --noproxy '' {host} | grep -q 'does not allow'")
        task = morning.start("Add an offer", "add 1")
        assert morning.at_rest() == {task: "needs_you"}
        inbox = InboxPage(desktop)
        expect(inbox.pane).to_contain_text(f"Its sandbox may not reach {host}.")
        inbox.pane.get_by_role("button", name="Allow").click()
        expect(inbox.pane).not_to_contain_text("may not reach")
        inbox.pane.get_by_role("button", name="Run tests").click()
        inbox.left(task)
        assert morning.at_rest() == {task: "ready"}

    project.server.ok("PATCH", test, prompt=f"until test -e {project.script}/gate; do sleep 0.1; done")
    morning.base.commit("Theirs", {"other.txt": "new\n"})
    morning.approve(task)
    wait_for(lambda: project.server.ok("GET", f"/api/tasks/{task}")["step_id"] == morning.steps["Test"], "its test")
    desktop.locator("#rest").click()
    desktop.locator("#others").get_by_role("link", name="Add an offer").click()
    inbox.pane.get_by_role("button", name="Withdraw").click()
    expect(desktop.get_by_text("Approval withdrawn: Add an offer")).to_be_visible()
    project.touch()
    assert (morning.at_rest(), morning.base.git("log", "-1", "--format=%s")) == ({task: "ready"}, "Theirs")


def test_on_a_phone_an_item_takes_the_list_s_place(project, phone):
    without_sandbox(project)
    asking = ran(project, "Jam", "[question]", "needs_you")
    held = ran(project, "Held", "[ask]", "needs_you")
    ran(project, "Answered", "Hello")
    inbox = InboxPage(phone, by_touch=True)
    expect(inbox.pane).to_be_hidden()
    assert_sound(phone), assert_touch_targets(phone)
    inbox.open_first()
    assert inbox.shown() == "Jam"
    expect(inbox.rows.first).to_be_hidden()
    assert_sound(phone), assert_touch_targets(phone)
    for place in ("1/3", "2/3", "3/3"):
        phone.get_by_role("button", name=f"{place} Next").tap()
    inbox.open_first()
    inbox.answer_question()
    inbox.left(asking)
    assert (inbox.shown(), wait_for(lambda: project.log("question"), "the answer")[0]["content"]["fruit"]) == (
        "Held",
        "f",
    )

    phone.go_back()
    expect(phone.locator("#ready .row")).to_have_count(2)
    for title in ("Held", "Answered"):
        phone.get_by_label(f"Select {title}").tap()
    phone.locator("#selection").get_by_role("button", name="Archive").tap()
    expect(phone.get_by_role("dialog")).to_contain_text("Its agent is stopped in the middle of a turn.")
    assert_sound(phone)
    phone.get_by_role("dialog").get_by_role("button", name="Archive").tap()
    expect(inbox.rows).to_have_count(1)
    assert state_of(project, held) == "done"
    inbox.open_first()
    inbox.do("a", "Mark as done")
    expect(phone.get_by_role("heading", name="Nothing is waiting for you.")).to_be_visible()
