"""The task page in a browser, as a person uses it."""

from playwright.sync_api import expect


class TaskPage:
    def __init__(self, page, session=None):
        self.page = page
        self.box = page.get_by_role("textbox", name="Prompt", exact=True)
        self.queue = page.get_by_role("region", name="Queued")
        self.rows = page.locator("#entries > li")
        self.outbox = page.locator("#outbox > li")
        self.editor = page.get_by_role("textbox", name="Queued prompt")
        self.messages = page.locator("#messages")
        self.toasts = page.locator("#toasts")
        self.auto_run = page.get_by_role("switch", name="Auto-run")
        self.auto_merge = page.get_by_role("switch", name="Auto-merge")
        if session:
            page.goto(f"/tasks/{session['task_id']}")
        self.settled()

    def settled(self):
        """Connected, with no operation under way."""
        expect(self.auto_run).to_be_enabled()

    def press(self, control):
        control.tap() if self.page.viewport_size["width"] < 720 else control.click()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def send(self, *prompts):
        for prompt in prompts:
            self.box.fill(prompt)
            self.press(self.button("Send"))
            expect(self.box).to_have_value("")
            expect(self.outbox).to_have_count(0)

    def type(self, keys):
        """Into whatever has the focus. A line break is Enter."""
        self.page.keyboard.type(keys)

    def attach(self, name, within="#composer"):
        self.page.locator(f"{within} [type=file]").set_input_files(
            {"name": name, "mimeType": "text/plain", "buffer": b"x"}
        )

    def choose(self, number, action):
        """From the menu of the row with this number."""
        self.settled()
        self.press(self.button(f"Actions for #{number}"))
        self.press(self.page.locator(".menu:popover-open").get_by_role("button", name=action))

    def shows(self, *prompts):
        expect(self.rows.locator(".text")).to_have_text(list(prompts))
