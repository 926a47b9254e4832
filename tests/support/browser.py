"""Chromium tabs on a real server, and the checks that every page must pass."""

import contextlib
import os
import re
import weakref
from pathlib import Path

from tests.support.machine import missing
from tests.support.server import PASSWORD
from tests.support.slow_connection import DELAY
from tests.support.waiting import wait_for

AXE = Path(__file__).parents[2] / ".tools/node_modules/axe-core/axe.min.js"
DEVICES = {
    "desktop": {"viewport": {"width": 1440, "height": 900}},
    "phone": {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True},
}
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
# On a slow network, a test that acts before the styles and scripts have come fails every time, not by chance.
LATENCY_MS = int(os.environ.get("TEST_LATENCY_MS", 0))
SMALL_TARGETS = """root => [...root.querySelectorAll("button, select, summary, a.button, nav a, label:has(input)")]
    .filter(target => target.checkVisibility())
    .map(target => [target.ariaLabel || target.textContent.trim(), target.getBoundingClientRect()])
    .filter(([, box]) => box.width < 43.5 || box.height < 43.5)
    .map(([name, box]) => `${name}: ${box.width} by ${box.height}`)"""
# After two frames, in which the page's scripts hear of a change.
SCREEN = """async () => {
    for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
    return [document.documentElement.clientWidth, matchMedia("(pointer: coarse)").matches];
}"""
# An emulation lasts only as long as the DevTools session that set it.
_devtools = weakref.WeakKeyDictionary()


class Tabs:
    """Opens pages, and collects their console errors and uncaught exceptions."""

    def __init__(self, browser):
        self.browser, self.contexts, self.errors = browser, [], []
        # Home keeps itself current, so a request of its own may be under way when a sign-in ends.
        self.expected = [r"status of 401 .*/(inbox/|home/away)"]
        # Of each frame that a page sends. An upload takes four times as long.
        self.delay_ms = LATENCY_MS

    def open(self, server, user="admin", device="desktop", **options):
        """A blank page in a new browser profile. `goto` takes paths. With `user=None` it is not signed in."""
        context = self.browser.new_context(base_url=server.url, reduced_motion="reduce", **DEVICES[device] | options)
        self.contexts.append(context)
        context.on(
            "console", lambda line: line.type == "error" and self.errors.append(f"{line.text} {line.location['url']}")
        )
        context.on("weberror", lambda error: self.errors.append(str(error.error)))
        if user:
            token = re.search(r'name="csrf-token" content="(\w+)"', context.request.get("/sign-in").text())[1]
            form = {"username": user, "password": PASSWORD, "csrfmiddlewaretoken": token}
            assert context.request.post("/sign-in", form=form, max_redirects=0).status == 302
        if self.delay_ms:
            context.add_init_script(DELAY % {"ms": self.delay_ms})
        page = context.new_page()
        if LATENCY_MS:
            network = context.new_cdp_session(page)
            network.send("Network.enable")
            speeds = {"downloadThroughput": -1, "uploadThroughput": -1}
            network.send("Network.emulateNetworkConditions", {"offline": False, "latency": LATENCY_MS} | speeds)
        return page

    def expect_error(self, pattern):
        """Allow console errors that match, such as the "status of 409" that Chromium logs for a refusal."""
        self.expected.append(pattern)

    def close(self):
        unexpected = [error for error in self.errors if not any(re.search(each, error) for each in self.expected)]
        for context in self.contexts:
            context.close()
        assert not unexpected, unexpected


@contextlib.contextmanager
def shown_as(page, device):
    """Give an open page the size and the pointer of a device for a while. Only a page opened as a phone takes taps."""
    before = _device_of(page)
    _emulate(page, device)
    yield
    _emulate(page, before)


def _device_of(page):
    return next(name for name, device in DEVICES.items() if device["viewport"] == page.viewport_size)


def _emulate(page, device):
    size, has_touch = DEVICES[device]["viewport"], device == "phone"
    page.wait_for_load_state()
    if page not in _devtools:
        _devtools[page] = page.context.new_cdp_session(page)
    _devtools[page].send("Emulation.setTouchEmulationEnabled", {"enabled": has_touch})
    page.set_viewport_size(size)
    wait_for(lambda: page.evaluate(SCREEN) == [size["width"], has_touch], f"the page to be shown as a {device}")


def assert_accessible(page):
    if not AXE.exists():
        missing("axe-core, with `make tools`")
    page.wait_for_load_state()
    if not page.evaluate("'axe' in window"):
        # Evaluated, because the page's policy allows no added script.
        page.evaluate(AXE.read_text())
    violations = page.evaluate("axe.run({resultTypes: ['violations']}).then(result => result.violations)")
    found = [(each["id"], node["html"], node["failureSummary"]) for each in violations for node in each["nodes"]]
    assert not found, found


def assert_no_sideways_scroll(page):
    page.wait_for_load_state()
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def assert_touch_targets(page, selector="body"):
    page.wait_for_load_state()
    small = page.locator(selector).evaluate(SMALL_TARGETS)
    assert not small, small


def assert_sound(page):
    assert_no_sideways_scroll(page)
    assert_accessible(page)


def assert_sound_on_both(page):
    """As it is, and as the other device would show it."""
    assert_sound(page)
    [other] = DEVICES.keys() - {_device_of(page)}
    with shown_as(page, other):
        assert_sound(page)
