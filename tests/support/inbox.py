"""The inbox, in process and in a browser."""

import re
import time
from collections import Counter
from statistics import median

from playwright.sync_api import expect

from kandev.workbench.inbox.items import inbox_of, read_items
from tests.support.review_backlog import ReviewBacklog
from tests.support.waiting import wait_for

# The page takes a key that comes again sooner for a double press.
DOUBLE_PRESS_SECONDS = 0.45


def items_of(user):
    return read_items(inbox_of(user).first)


def told(user):
    """The label and the reason of each item."""
    return [(item.status.label, item.status.reason) for item in items_of(user)]


class InboxPage:
    """Home, driven by keys alone or by touch alone."""

    def __init__(self, page, by_touch=False):
        self.page, self.by_touch = page, by_touch
        page.goto("/")
        self.pane, self.title = page.locator("#detail"), page.locator("#open-task")
        self.rows, self.reply = page.locator(".first .row"), page.get_by_role("textbox", name="Reply")
        self.pressed_at = 0

    def do(self, key, button):
        if self.by_touch:
            self.pane.get_by_role("button", name=button, exact=True).tap()
        else:
            time.sleep(max(0, self.pressed_at + DOUBLE_PRESS_SECONDS - time.monotonic()))
            self.page.keyboard.press(key)
            self.pressed_at = time.monotonic()

    def shown(self):
        """Wait for the pane and its diff, and return the title."""
        self.page.locator("#review-summary").wait_for(state="attached")
        return self.title.inner_text()

    def open_first(self):
        if self.by_touch:
            self.rows.first.get_by_role("link").tap()
        else:
            self.page.keyboard.press("j")
            if self.page.viewport_size["width"] <= 900:
                self.page.keyboard.press("Enter")

    def left(self, task):
        self.page.locator(f'#detail[data-task="{task}"]').wait_for(state="detached")

    def answer_question(self):
        if self.by_touch:
            self.pane.get_by_label("Fig").tap()
        else:
            self.page.keyboard.press("2")
        self.do("Enter", "Answer")

    def send_back(self, comment, reply):
        """Comment on the first changed line, and reply with that."""
        if self.by_touch:
            self.pane.locator(".line.added > button").first.tap()
        else:
            self.page.keyboard.press("c"), self.page.keyboard.press("Enter")
        self.page.keyboard.type(comment)
        if self.by_touch:
            self.page.get_by_role("button", name="Add to review").tap()
        else:
            self.page.keyboard.press("Control+Enter")
        expect(self.pane.locator(".line-note")).to_have_text(comment)
        expect(self.page.get_by_role("dialog")).to_have_count(0)
        self.do("r", "Reply")
        self.page.keyboard.type(reply)
        self.do("Enter", "Send")


def clear_morning(inbox, morning, to_send_back):
    """Answer each item as it comes until every task has landed. Return what was done, and the seconds of each."""
    page, done, seconds = inbox.page, [], []

    def is_over():
        # Asking the server would take time from its merges.
        is_quiet = not page.locator("#rest", has_text=re.compile("Working|Waiting")).count()
        return is_quiet and set(morning.states().values()) == {"done"}

    while wait_for(lambda: inbox.rows.count() or is_over(), "an item, or the end", 900) is not True:
        if not inbox.pane.get_attribute("data-task"):
            inbox.open_first()
            continue
        began = time.monotonic()
        task, _title = inbox.pane.get_attribute("data-task"), inbox.shown()
        if inbox.pane.locator("[data-question]").count():
            action, act = "answered", inbox.answer_question
        elif inbox.pane.locator("[data-option]").count():
            action, act = "allowed", lambda: inbox.do("a", "Allow once")
        elif task == to_send_back and (task, "sent back") not in done:
            action, act = (
                "sent back",
                lambda: inbox.send_back("Name it better", "[sh echo '# Reviewed' > shop/note.py]"),
            )
        else:
            action, act = "approved", lambda: inbox.do("a", "Approve")
        act()
        inbox.left(task)
        done.append((task, action)), seconds.append(time.monotonic() - began)
    expect(page.get_by_role("heading", name="Nothing is waiting for you.")).to_be_visible()
    return done, seconds


def without_sandbox(project):
    """Save the time of a sandbox, in a test that has no use for one."""
    project.server.ok("PATCH", f"/api/workspaces/{project.workspace['id']}", sandbox=False)


def clear_inbox_backlog(project, page, by_touch, **size):
    """Run a night in which two tasks ask, clear it from the inbox, and check what main got."""
    morning = ReviewBacklog(project, **size)
    work = f"[sh sh {project.script}/work.sh add %d]"
    for number, mark in ((98, "[question]"), (99, "[ask]")):
        task = project.task(f"Add offer {number}", description=mark + work % number)
        project.server.ok("POST", f"/api/tasks/{task}/move", step_id=morning.steps["Implement"])
    assert Counter(morning.at_rest().values()) == {"needs_you": 2, "ready": len(morning.tasks)}

    inbox, began = InboxPage(page, by_touch), time.monotonic()
    answers, seconds = clear_morning(inbox, morning, morning.clean[-1])
    done = Counter(action for _task, action in answers)
    until_landed, returned = time.monotonic() - began, len(morning.breaking + morning.conflicting)
    assert done == {"answered": 1, "allowed": 1, "sent back": 1, "approved": len(morning.tasks) + 2 + returned}
    assert (morning.red_commits(), morning.base.read("shop/note.py")) == ([], "# Reviewed\n")
    assert sum("Name it better" in prompt and "Review comment on line 1" in prompt for prompt in project.prompts()) == 1
    return (
        f"{len(morning.states())} tasks, {dict(done)}, {morning.test_runs()} test runs\n"
        f"The person's time, with none for reading: {sum(seconds):.0f} s "
        f"(an answer: {median(seconds):.2f} s, at most {max(seconds):.2f} s)\n"
        f"Until the last had landed: {until_landed:.0f} s"
    )
