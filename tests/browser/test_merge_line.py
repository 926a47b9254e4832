from playwright.sync_api import expect

from tests.support.browser import assert_sound
from tests.support.inbox import without_sandbox
from tests.support.review_backlog import ReviewBacklog


def test_run_the_tests_approve_withdraw_and_land(project, desktop):
    without_sandbox(project)
    page, morning = desktop, ReviewBacklog(project, count=1, breaking=0, conflicting=0)
    [task], panel, dialog = morning.at_rest(), page.locator("#review"), page.get_by_role("dialog")
    page.goto(f"/tasks/{task}")
    panel.get_by_role("button", name="Run tests").click()
    expect(page.locator("#toasts")).to_contain_text("The tests are running")
    assert (morning.at_rest(), morning.test_runs()) == ({task: "ready"}, 2)

    gate = project.script / "gate"
    held = f"until test -e {gate}; do sleep 0.1; done"
    project.server.ok("PATCH", f"{morning.route}/steps/{morning.steps['Test']}", prompt=held)
    morning.base.commit("Theirs", {"other.txt": "new\n"})
    for withdraws in (True, False):
        panel.get_by_role("button", name="Approve").click()
        dialog.get_by_label("Commit message").fill("Add an offer")
        if withdraws:
            assert_sound(page)
        dialog.get_by_role("button", name="Approve").click()
        if withdraws:
            expect(panel).to_contain_text("being tested with the latest main")
            assert_sound(page)
            panel.get_by_role("button", name="Withdraw").click()
            expect(panel.get_by_role("button", name="Approve")).to_be_visible()
            project.touch()
            assert morning.at_rest() == {task: "ready"}
    expect(panel).to_contain_text("Merged into main")
    expect(page.locator("#step-picker")).to_contain_text("Done")
    assert morning.base.git("log", "--format=%s").split("\n") == ["Add an offer", "Theirs", "Begin"]
