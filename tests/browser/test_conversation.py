import gzip

from playwright.sync_api import expect

from tests.support.browser import assert_sound, assert_sound_on_both
from tests.support.slow_connection import HOLD_FRAMES
from tests.support.task_page import TaskPage
from tests.support.waiting import wait_for

RUN = "window.ran=1"
HOSTILE = [
    f"<script>{RUN}</script><img src=x onerror={RUN}>",
    f"![a](/leak.png) [b](javascript:{RUN}) [c](/sign-out) <b hx-get=/leak hx-trigger=load>",
    f'```"><svg onload={RUN}>\n</pre><iframe src=/leak>\n```\n|a|\n|-:|\n|b|',
]
FILE_NAME = f"<img src=x onerror={RUN}>.html"
TO_END = "scroller => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight"
NOTE_SOCKET = "WebSocket = class extends WebSocket { constructor(url) { window.lastSocket = super(url) } }"
NOTE_NOTIFICATIONS = """
    localStorage.setItem("kandev.notify", "yes");
    document.hasFocus = () => false;
    window.notified = [];
    window.Notification = class extends EventTarget {
        static permission = "granted";
        constructor(text) { super(); notified.push(text); }
    };
"""


def test_hostile_markdown_titles_and_file_names_stay_text(phone, project):
    page = phone
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    session = project.session(task=project.task(HOSTILE[0], description=HOSTILE[1]))
    task = TaskPage(page, session)
    task.send(*(f"\n\n{text}" for text in HOSTILE), "[hold gate]")
    expect(task.messages.locator(".answer")).to_have_count(4)
    page.locator("#composer [type=file]").set_input_files(
        {"name": FILE_NAME, "mimeType": "text/html", "buffer": b"<script>"}
    )
    task.send(HOSTILE[0])
    task.shows(HOSTILE[0])
    expect(task.rows).to_contain_text([FILE_NAME])
    project.touch()
    expect(task.messages.locator(".answer")).to_have_count(5)

    for _ in ("as it arrived", "as the page is served"):
        expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE[0])
        expect(task.messages.locator(".answer").first).to_contain_text(HOSTILE[0])
        expect(task.messages.locator("img, script, iframe, [hx-get], .prose a[href]")).to_have_count(0)
        assert page.evaluate("window.ran") is None
        page.reload()
    with page.expect_download():
        task.press(task.messages.get_by_role("link", name=FILE_NAME))
    assert_sound_on_both(page)
    assert not [url for url in requested if "leak" in url or url.endswith("/x")]


def test_tools_unfold_and_a_permission_request_calls_for_a_person(tabs, project):
    page = tabs.open(project.server, "member", "phone", color_scheme="dark")
    page.add_init_script(NOTE_NOTIFICATIONS)
    task = TaskPage(page, project.session())
    task.send("[work] [ask]")
    expect(page).to_have_title("Needs permission · Task · Kandev")
    expect(task.messages).not_to_contain_text("too short")
    task.press(page.get_by_text("Thought"))
    task.press(page.locator("summary", has_text="Edit greeting.py"))
    expect(task.messages).to_contain_text("The greeting is too short.")
    expect(task.messages.locator("ins")).to_have_text("+print('hello')")
    assert_sound_on_both(page)

    task.press(task.button("Allow once"))
    expect(task.messages).to_contain_text("Allow once · member")
    expect(page).to_have_title("Finished · Task · Kandev")
    assert page.evaluate("notified") == ["Needs permission", "Finished"]
    assert [each["answer"] for each in project.log("permission")] == ["yes"]


def test_a_requests_buttons_wait_for_the_queue_that_moves_them_but_not_for_a_socket_that_fails(phone, project):
    project.add(session := project.session(), "[ask]")
    project.until(session, "needs_permission")
    allow = phone.locator("[data-option=yes]")
    phone.add_init_script(f"({HOLD_FRAMES})()")
    phone.goto(f"/tasks/{session['task_id']}")
    expect(allow).to_have_css("visibility", "hidden")
    phone.evaluate("releaseFrames()")
    expect(allow).to_be_visible()

    phone.route_web_socket("**/ws*", lambda socket: socket.close())
    phone.reload()
    allow.tap()
    project.until(session)
    assert [each["answer"] for each in project.log("permission")] == ["yes"]


def test_a_long_conversation_pages_follows_its_reader_and_catches_up(tabs, desktop, project):
    session = project.session()
    project.add(session, "first" + "[work]" * 20)
    project.until(session)
    desktop.add_init_script(NOTE_SOCKET)
    loaded = []
    desktop.on("response", lambda response: loaded.append(response))
    task, scroller = TaskPage(desktop, session), desktop.locator("#conversation")
    code = [each.body() for each in loaded if each.request.resource_type in ("script", "stylesheet")]
    assert len(code) > 15
    assert sum(len(gzip.compress(body)) for body in code) < 150_000

    def ids():
        return [int(each) for each in task.messages.evaluate("list => [...list.children].map(one => one.dataset.id)")]

    assert len(ids()) == 60
    task.send("[stream enough]")
    expect(task.messages.locator(".answer").last).to_contain_text("word " * 60)
    wait_for(lambda: scroller.evaluate(TO_END) < 2, "the conversation to follow its end")

    task.button("Load older messages").click()
    expect(task.messages.locator(".prompt").first).to_contain_text("first")
    top, words = scroller.evaluate("scroller => scroller.scrollTop"), task.messages.inner_text().count("word")
    expect(task.messages.locator(".answer").last).to_contain_text("word " * (words + 40))
    assert scroller.evaluate("scroller => scroller.scrollTop") == top
    task.button("Jump to latest").click()
    expect(task.button("Jump to latest")).to_be_hidden()

    tabs.expect_error("WebSocket connection|net::ERR_")
    desktop.route("**/signed-in", lambda route: route.abort())
    desktop.evaluate("lastSocket.close()")
    expect(desktop.get_by_text("Reconnecting")).to_be_visible()
    project.touch("enough")
    project.add(session, "[work]" * 25, "last")
    project.until(session)
    desktop.unroute("**/signed-in")
    expect(task.messages).to_contain_text("Echo: last")
    assert ids() == [message["id"] for message in project.messages(session)]


def test_a_question_is_a_form_and_output_keeps_its_colours(phone, project):
    task = TaskPage(phone, project.session())
    task.send("[question] [question]")
    form = phone.get_by_role("form", name="The agent asks")
    expect(form).to_contain_text("Quince <b>Hard</b>")
    assert_sound(phone)
    for label in ("Quince", "Clove", "Lemon"):
        form.get_by_label(label).check()
    form.get_by_label("Note").fill("For Ana")
    task.press(task.button("Answer"))
    expect(task.messages).to_contain_text("Answered · admin")
    task.press(task.button("Decline"))
    expect(task.messages).to_contain_text("Declined · admin")
    first, second = wait_for(lambda: len(log := project.log("question")) == 2 and log, "both answers")
    given = {"fruit": "q", "extras": ["Clove", "Lemon"], "jars": 2, "sealed": False, "note": "For Ana"}
    assert (first["content"], second["action"]) == (given, "decline")
    task.press(phone.get_by_text("Which jam?").first)
    expect(task.messages.locator("dd")).to_have_text(["Quince", "Clove, Lemon", "2", "No", "For Ana"])

    task = TaskPage(phone, project.session("shell"))
    task.send(r"printf '\e[31m1 failed\e[0m, \e[32m2 passed\e[0m'")
    expect(task.messages.locator(".answer pre")).to_have_text("1 failed, 2 passed")
    colour = "element => getComputedStyle(element).color"
    assert len({part.evaluate(colour) for part in task.messages.locator(".answer :is(pre, span)").all()}) == 3
