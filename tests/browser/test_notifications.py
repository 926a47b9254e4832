import json

from playwright.sync_api import expect

from tests.support.browser import assert_sound, assert_touch_targets
from tests.support.receivers import Phone, Receiver
from tests.support.waiting import wait_for

# A real subscription would need the browser maker's push service.
SUBSCRIBE = """
Notification.requestPermission = async () => "granted";
const subscription = { toJSON: () => (%s), unsubscribe: async () => sessionStorage.clear() };
PushManager.prototype.getSubscription = async () => (sessionStorage.key(0) ? subscription : null);
PushManager.prototype.subscribe = async ({ applicationServerKey }) => {
  sessionStorage.setItem("key", applicationServerKey);
  return subscription;
};
"""


def test_settings_push_and_looking(tabs, project):
    page = tabs.open(project.server, device="phone", timezone_id="Asia/Calcutta")
    page.add_init_script(SUBSCRIBE % json.dumps({"endpoint": "https://push.invalid/1", "keys": Phone().keys}))
    page.goto("/settings/notifications")
    expect(page.get_by_role("button", name="Turn on")).to_be_visible()
    with page.context.expect_event("serviceworker") as started:
        page.get_by_role("button", name="Turn on").tap()
    expect(page.get_by_text("This browser", exact=True)).to_be_visible()
    expect(page.locator("#push")).to_be_hidden()
    [target] = project.server.ok("GET", "/api/notification-targets")["targets"]
    assert (target["kind"], target["timezone"]) == ("push", "Asia/Calcutta")

    # This browser cannot draw a notification, so the worker's call is caught.
    shown = started.value.evaluate("""() => new Promise((resolve) => {
        registration.showNotification = async (title, { body, data }) => resolve([title, body, data.path]);
        dispatchEvent(new PushEvent("push", { data: '{"title": "Fix it", "body": "Ready", "path": "/tasks/1"}' }));
    })""")
    assert shown == ["Fix it", "Ready", "/tasks/1"]
    manifest = page.context.new_cdp_session(page).send("Page.getAppManifest")
    assert manifest["errors"] == []
    assert all(page.request.get(icon["src"]).ok for icon in json.loads(manifest["data"])["icons"])

    with Receiver() as hook:
        page.get_by_role("link", name="Add a service").tap()
        page.get_by_label("Apprise URL").fill(hook.url)
        page.get_by_label("Transcript ready").uncheck()
        assert_sound(page)
        page.get_by_role("button", name="Save").tap()
        hook.status = 403
        page.get_by_role("button", name="Test JSON").tap()
        expect(page.get_by_text("The service refused the message. (HTTP 403)")).to_be_visible()
        page.reload()
        expect(page.get_by_text("Failing", exact=True)).to_be_visible()
        expect(page.get_by_text("13 of 14 events")).to_be_visible()
        assert_sound(page)
        assert_touch_targets(page)

    task = project.task()
    page.clock.install()
    with page.expect_response("**/looking") as arrived:
        page.goto(f"/tasks/{task}")
    assert (arrived.value.status, arrived.value.request.post_data_json["task_id"]) == (204, task)
    # Left open, with nobody at it.
    with page.expect_request(lambda sent: sent.url.endswith("/looking") and not sent.post_data_json["is_looking"]):
        page.clock.fast_forward("03:00")


def test_schedule_shows_its_next_runs_as_it_is_typed(tabs, project):
    page = tabs.open(project.server, "member", "phone", timezone_id="Asia/Tokyo")
    page.goto(f"/workspaces/{project.workspace['id']}")
    page.get_by_role("button", name="More ways to add tasks").tap()
    page.get_by_role("link", name="Schedules").tap()
    page.get_by_role("link", name="New schedule").tap()
    runs = page.locator("#runs")
    expect(runs.get_by_role("listitem").filter(has_text="at 02:00")).to_have_count(3)
    page.get_by_label("When").fill("30 24 * * MON")
    expect(runs).to_contain_text("the hour, is wrong")
    page.get_by_label("When").fill("30 4 * * MON")
    expect(runs.get_by_role("listitem").filter(has_text="Monday").filter(has_text="at 04:30")).to_have_count(3)
    page.get_by_label("Name").fill("Weekly")
    page.get_by_label("Title of each task").fill("Update the dependencies")
    assert_sound(page)
    page.get_by_role("button", name="Save").tap()
    expect(page.get_by_role("listitem")).to_contain_text("30 4 * * MON · Asia/Tokyo · Backlog")
    assert_sound(page)


def test_list_is_previewed_and_home_tells_what_became_of_it(tabs, project):
    route = f"/workspaces/{project.workspace['id']}"
    project.server.ok("POST", f"/api{route}/steps", name="Work", agent_id=project.agent, prompt="{{title}}")
    page = tabs.open(project.server, device="phone")
    page.goto(route)
    page.get_by_role("button", name="More ways to add tasks").tap()
    page.get_by_role("link", name="New tasks from a list").tap()
    page.get_by_label("List").fill("# Tonight\n- [ ] Tidy <b>up</b>\n  Gently\n- [x] Done\n- [ ] Break [fail]")
    expect(page.locator("#preview li")).to_have_text(["1Tidy <b>up</b>Gently", "2Break [fail]"])
    page.get_by_label("Step").select_option(label="Work")
    assert_sound(page)
    page.get_by_role("button", name="Add tasks").tap()
    expect(page.get_by_text("2 tasks were added.")).to_be_visible()

    def states():
        return {task["status"]["state"] for task in project.server.ok("GET", "/api/tasks")["tasks"]}

    # A turn that ended after Mark as read would be news again.
    wait_for(lambda: states().isdisjoint({"working", "waiting"}), "both turns to end")
    page.goto("/")
    expect(page.locator("#away li")).to_have_count(2)
    page.get_by_text("While you were away").tap()
    expect(page.locator("#away li").filter(has_text="Break")).to_contain_text("1 turn failed")
    assert_sound(page)
    page.get_by_role("button", name="Mark as read").tap()
    expect(page.locator("#away")).to_have_count(0)
