import time

import pytest
from playwright.sync_api import Locator, expect, sync_playwright

from tests.support.browser import CHROMIUM_FLAGS, Tabs
from tests.support.machine import program

expect.set_options(timeout=30_000)
DOUBLE_TAP_SECONDS = 0.45


@pytest.fixture(autouse=True)
def single_taps(monkeypatch):
    """Chromium counts a tap that follows another sooner as the second of a double tap, which the pages ignore."""
    tap, last = Locator.tap, [0]

    def tap_apart(locator, **options):
        time.sleep(max(0, last[0] + DOUBLE_TAP_SECONDS - time.monotonic()))
        tap(locator, **options)
        last[0] = time.monotonic()

    monkeypatch.setattr(Locator, "tap", tap_apart)


@pytest.fixture(scope="package")
def chromium():
    """Ends with these tests: Playwright keeps an event loop running, and beside one Django refuses to query."""
    # The whole browser draws its own toolbar for each new window, which doubles its cost.
    path = program("chromium-headless-shell", "Chromium (Debian: chromium-headless-shell)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@pytest.fixture
def tabs(chromium, install):
    """Takes `install` so that pages close before its server does."""
    opened = Tabs(chromium)
    yield opened
    opened.close()


@pytest.fixture
def slow_connection(tabs):
    tabs.delay_ms = max(tabs.delay_ms, 40)


@pytest.fixture
def desktop(tabs, server):
    return tabs.open(server, device="desktop")


@pytest.fixture
def phone(tabs, server):
    return tabs.open(server, device="phone")
