import re
import sys

import pytest
from playwright.sync_api import expect

from tests.programs.conftest import workshop  # noqa: F401
from tests.support.browser import assert_sound, assert_touch_targets
from tests.support.machine import program
from tests.support.waiting import wait_for

# It shows the cookies that it gets.
APP = """
import http.server, os
class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"cookies: {self.headers['Cookie']}".encode())
print("<b>ready</b>")
http.server.ThreadingHTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Page).serve_forever()
"""


@pytest.fixture
def shop(workshop):  # noqa: F811
    return workshop


def shell_in(page):
    frame = page.frame_locator("#terminal iframe")
    expect(frame.locator("#room[data-open] .xterm-rows")).to_contain_text("task-")
    return frame, frame.locator(".xterm-rows")


def test_a_terminal_keeps_vim_through_a_reload_and_takes_pasted_and_composed_text(shop, tabs):
    program("vim", "vim")
    page, task = tabs.open(shop.server, permissions=["clipboard-read", "clipboard-write"]), shop.task()
    page.goto(f"/tasks/{task}")
    assert not shop.running()
    page.get_by_role("button", name="Terminal").click()
    frame, screen = shell_in(page)
    [notes] = shop.server.home.glob("worktrees/*/notes.txt")

    page.keyboard.type("vim -u NONE -N notes.txt\n")
    expect(screen).to_contain_text('"notes.txt"')
    page.keyboard.type("Otyped ")
    expect(screen).to_contain_text("typed")
    page.reload()
    expect(screen).to_contain_text("typed")
    expect(frame.locator("textarea")).to_be_focused()
    page.context.new_cdp_session(page).send(
        "Input.imeSetComposition", {"text": "zhong", "selectionStart": 5, "selectionEnd": 5}
    )
    page.keyboard.insert_text("中文")
    expect(screen).to_contain_text("中文")
    page.evaluate("navigator.clipboard.writeText(' é\\x1b[201~\\npasted')")
    page.keyboard.press("Control+Shift+V")
    expect(screen).to_contain_text("pasted")
    page.keyboard.press("Escape")
    page.keyboard.type(":wq\n")
    wait_for(lambda: not shop.running("vim"), "vim to exit")
    assert notes.read_text().startswith("typed 中文 é␛[201~\npasted\n0\n")

    def columns(mark):
        frame.locator("#room").click()
        page.keyboard.type(f"echo {mark}=$(tput cols)\n")
        expect(screen).to_contain_text(re.compile(rf"{mark}=\d"))
        return int(re.search(rf"{mark}=(\d+)", screen.inner_text())[1])

    narrow = columns("a")
    page.get_by_role("button", name="Changes", exact=True).click()
    expect(page.locator("#changes")).to_contain_text("notes.txt")
    page.get_by_role("button", name="Terminal").click()
    with page.context.expect_page() as opened:
        frame.get_by_role("link", name="Open in a new tab").click()
    expect(opened.value.locator(".xterm-rows")).to_contain_text(f"a={narrow}")
    opened.value.keyboard.type("echo b=$(($(tput cols) > 150))\n")
    expect(screen).to_contain_text("b=1")
    assert_sound(opened.value)
    assert columns("c") == narrow

    page.keyboard.type("yes\n")
    wait_for(lambda: shop.running("yes"), "the flood")
    page.keyboard.press("Control+c")
    page.keyboard.type("exit 7\n")
    expect(frame.get_by_role("status").first).to_have_text("The shell exited with code 7.")
    page.keyboard.press("Control+.")
    page.keyboard.press("Enter")
    shell_in(page)


def test_a_phone_has_the_missing_keys_and_an_app_that_gets_no_cookie(shop, tabs):
    (shop.script / "app.py").write_text(APP)
    page, task = tabs.open(shop.server, device="phone"), shop.task()
    # The name that a cookie is likeliest to leak from.
    [cookie] = [each for each in page.context.cookies() if each["name"] == "kandev_session"]
    page.context.add_cookies([cookie | {"domain": "localhost"}])
    page.goto(f"http://localhost:{shop.server.port}/tasks/{task}#terminal")
    frame, screen = shell_in(page)
    assert_sound(page)
    assert_touch_targets(page.frames[1])

    def tap(name):
        frame.get_by_role("button", name=name, exact=True).tap()

    frame.locator("#room").tap()
    page.keyboard.type("wc -l no")
    tap("Tab")
    page.keyboard.press("Enter")
    expect(screen).to_contain_text("30 notes.txt")
    tap("Up")
    tap("Ctrl")
    page.keyboard.type("a! ")
    page.keyboard.type("\ncat -v\n")
    wait_for(lambda: shop.running("cat"), "cat")
    expect(screen).to_contain_text("! wc -l")
    tap("Esc")
    tap("Left")
    expect(screen).to_contain_text("^[^[[D")
    tap("Ctrl+C")
    wait_for(lambda: not shop.running("cat"), "Ctrl-C to end it")

    page.get_by_role("button", name="App", exact=True).tap()
    app = page.frame_locator("#app iframe")
    app.get_by_role("link", name="Set the run command").tap()
    page.get_by_label("Run command").fill(f"{sys.executable} -I -S {shop.script}/app.py")
    page.get_by_role("button", name="Save").tap()
    expect(page.get_by_text("Saved.")).to_be_visible()
    page.goto(f"http://localhost:{shop.server.port}/tasks/{task}#app")
    app.get_by_role("button", name="Start").dblclick()
    expect(app.frame_locator("#preview").locator("body")).to_have_text("cookies: None")
    expect(app.locator("#log")).to_contain_text("<b>ready</b>")
    assert_touch_targets(page.frames[1])
    with page.context.expect_page() as opened:
        app.get_by_role("link", name="Open in a new tab").tap()
    expect(opened.value.locator("body")).to_have_text("cookies: None")
    app.get_by_role("button", name="Stop").tap()
    expect(app.locator("#state")).to_have_text("Stopped")
    page.goto(f"/tasks/{task}/app")
    expect(page.locator("#log")).to_be_visible()
    assert_sound(page)
