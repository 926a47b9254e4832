from playwright.sync_api import expect

from tests.support.browser import assert_no_sideways_scroll

# The browser's language: a page's text, a script's, the socket's, and the admin's description of Auto-merge.
TEXTS = {
    "pt-PT": ("Execução automática", "2 de 2", "A fila está cheia", "Cada sessão segue esta predefinição"),
    "zh-CN": ("自动运行", "2 / 2", "队列已满", "每个会话都沿用此默认值"),
    "zh-HK": ("自動執行", "2 / 2", "隊列已滿", "每個會話都沿用此預設值"),
    "zh-TW": ("自動執行", "2 / 2", "佇列已滿", "每個工作階段都沿用此預設值"),
}


def test_pages_scripts_refusals_and_the_admin_speak_the_readers_language(tabs, project):
    session = project.busy_session("a", "b")
    project.server.ok("PATCH", "/api/settings/queue", max_per_session=2)
    for locale, (switch, capacity, full, description) in TEXTS.items():
        page = tabs.open(project.server, device="phone", locale=locale)
        page.goto(f"/tasks/{session['task_id']}")
        expect(page.get_by_role("switch", name=switch)).to_be_enabled()
        expect(page.locator("#capacity")).to_have_text(capacity)
        page.locator("#prompt").fill("one too many")
        page.locator("#send").tap()
        expect(page.locator("#outbox .problem")).to_contain_text(full)
        expect(page.locator("#outbox .text")).to_have_text("one too many")
        assert_no_sideways_scroll(page)
        page.goto("/admin/kandev_queue/queuesettings/1/change/")
        expect(page.get_by_text(description)).to_be_visible()

    page.goto("/settings/account")
    page.get_by_label("語言").select_option("English")
    page.get_by_role("button", name="更改語言").tap()
    expect(page.get_by_role("heading", name="Settings")).to_be_visible()


def test_the_runners_reasons_are_in_the_readers_language(tabs, project):
    session = project.session(project.add_agent("Missing", command=["no-such-program"]))
    page = tabs.open(project.server, locale="pt-PT")
    page.goto(f"/tasks/{session['task_id']}")
    expect(page.locator("#auto-run")).to_be_enabled()
    project.add(session, "a")

    def is_translated(reason):
        expect(reason).to_contain_text("no-such-program")
        expect(reason).not_to_contain_text("Cannot run")

    is_translated(page.locator("#hold .detail"))
    is_translated(page.locator("#messages .notice"))
    page.goto("/")
    is_translated(page.locator("#needs"))
    assert "Cannot run" in project.status(session)["paused_detail"]
