import contextlib
import re

from playwright.sync_api import expect

from tests.browser.test_review import PIXEL
from tests.support.browser import assert_sound, assert_sound_on_both, assert_touch_targets, shown_as
from tests.support.repositories import Checkout
from tests.support.task_page import TaskPage

CODE = "def one():\r\n    return '<img src=x>'\r\n\r\nfence = '```'\r\n"
SVG = """<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><script>localStorage.ran = 1</script></svg>"""


def test_from_a_tool_call_to_its_file_a_quote_and_an_edit(project, phone, tabs):
    page = phone
    Checkout.create(project.folder, {"src/a & b.py": CODE, "dot.gif": PIXEL, "art.svg": SVG, "data.bin": b"\0"})
    session, requested = project.session(), []
    page.on("request", lambda request: requested.append(request.url))
    task = TaskPage(page, session)
    panel, search = page.get_by_role("region", name="Files"), page.get_by_role("searchbox", name="Find a file")

    def rows():
        return task.messages.locator(".tool, .permission").filter(visible=True)

    @contextlib.contextmanager
    def on_desktop():
        """At each change of width, the panel fetches what it shows again."""
        with shown_as(page, "desktop"):
            expect(panel).not_to_contain_class("fetching")
            yield
        expect(panel).not_to_contain_class("fetching")

    def assert_shows_theirs():
        expect(panel.get_by_role("alert")).to_contain_text("has changed since")
        expect(panel.locator(".source")).to_be_visible()
        expect(panel.locator(".source")).to_have_text("1theirs")
        assert_sound(page)

    task.send("[change src/a & b.py]")
    expect(rows()).to_have_text([re.compile(r"Edit src/a & b.py.*Allow once", re.DOTALL)])
    task.press(task.button("Allow once"))
    project.until(session)
    row = "Edit Allow once · admin src/a & b.py"
    expect(rows()).to_have_text([row], use_inner_text=True)
    page.reload()
    expect(rows()).to_have_text([row], use_inner_text=True)
    task.press(rows().locator("summary"))
    expect(rows().locator("ins")).to_have_text("+new")
    task.press(rows().locator("summary"))
    # No panel is fetched before it is in sight. On a wide screen, that of the changes is.
    assert not [url for url in requested if re.search("/tasks/.*/changes", url)]
    assert_sound_on_both(page)
    assert not [url for url in requested if "static/files" in url]

    task.press(rows().get_by_role("link", name="src/a & b.py"))
    expect(panel.locator(".chosen .k")).to_have_text("return")
    panel.get_by_role("link", name="3", exact=True).click()
    expect(panel.locator(".chosen")).to_have_count(2)
    with on_desktop():
        panel.get_by_role("link", name="4", exact=True).click(modifiers=["Shift"])
        assert_sound(page)
    page.reload()
    expect(panel.locator(".chosen")).to_have_count(3)
    assert_sound(page)
    page.evaluate("document.addEventListener('quote', (event) => (window.quoted = event.detail.text))")
    task.press(task.button("Quote"))
    expect(task.box).to_be_visible()
    assert page.evaluate("quoted") == "src/a & b.py:2-4\n````\n    return '<img src=x>'\n\nfence = '```'\n````"

    # The edit outlasts a reload, and a newer version.
    checkout = Checkout(project.log("session/new")[0]["cwd"])
    task.press(task.button("Files"))
    task.press(panel.get_by_role("button", name="Edit"))
    editor = panel.get_by_role("textbox", name="src/a & b.py")
    expect(editor).to_be_focused()
    task.type("# mine\n")
    checkout.write({"src/a & b.py": "theirs\r\n"})
    page.reload()
    tabs.expect_error("status of 409")
    task.press(task.button("Save"))
    assert_shows_theirs()
    with on_desktop():
        assert_shows_theirs()
        task.press(task.button("Replace the version below"))
        expect(panel.locator(".source")).to_contain_text("# mine")
    assert (checkout.folder / "src/a & b.py").read_bytes().decode() == CODE.replace("\n", "\n# mine\r\n", 1)

    task.press(panel.get_by_role("link", name="Back to the folder"))
    expect(panel.get_by_role("link", name="a & b.py")).to_be_focused()
    assert_sound(page)
    assert_touch_targets(page, "#workbench")
    with on_desktop():
        assert_sound(page)
    (checkout.folder / "data.bin").unlink()
    task.press(panel.get_by_role("link", name="data.bin"))
    expect(panel).to_contain_text("moved or deleted")
    search.fill("a")
    expect(panel.get_by_role("link", name="art.svg")).to_be_visible()
    for name, width in [("dot", 1), ("art", 9)]:
        search.fill(name)
        search.press("Enter")
        expect(panel.get_by_role("img", name=name)).to_have_js_property("naturalWidth", width)

    # A browser that showed the picture as a page, instead of saving it, would not run its script either.
    def as_a_page(route):
        answer = route.fetch()
        route.fulfill(response=answer, headers=answer.headers | {"content-disposition": "inline"})

    tabs.expect_error("Blocked script execution")
    page.route("**/files/image?*", as_a_page)
    page.goto(panel.get_by_role("img", name="art").get_attribute("src"))
    page.go_back()
    assert page.evaluate("localStorage.ran") is None
