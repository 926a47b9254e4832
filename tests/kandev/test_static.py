from pathlib import Path

import pytest
from django.contrib.staticfiles import finders
from starlette.testclient import TestClient

from kandev.asgi import application

SCRIPT = "/static/workbench/frame.js"


@pytest.fixture
def browser():
    return TestClient(application)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("workbench/frame.js", "javascript"),
        ("workbench/kandev.css", "text/css"),
        ("workbench/icons.svg", "image/svg+xml"),
        ("admin/css/base.css", "text/css"),
    ],
)
def test_text_is_compressed_for_those_who_ask(browser, name, kind):
    stored = Path(finders.find(name)).read_bytes()
    packed, plain = (browser.get(f"/static/{name}", headers={"Accept-Encoding": way}) for way in ("gzip", "identity"))

    assert (packed.headers["Content-Encoding"], packed.content) == ("gzip", stored)
    assert (plain.headers.get("Content-Encoding"), plain.content) == (None, stored)
    for headers in (packed.headers, plain.headers):
        assert kind in headers["Content-Type"]
        assert (headers["Vary"], headers["X-Content-Type-Options"]) == ("Accept-Encoding", "nosniff")


def test_every_file_that_django_knows_is_served(browser):
    for finder in finders.get_finders():
        for name, storage in {storage: (name, storage) for name, storage in finder.list([])}.values():
            address = Path("/static", getattr(storage, "prefix", None) or "", name)
            assert browser.get(str(address)).content == Path(storage.path(name)).read_bytes()


def test_a_browser_keeps_its_copy(browser):
    kept = browser.get(SCRIPT, headers={"If-None-Match": browser.get(SCRIPT).headers["ETag"]})
    assert (kept.status_code, kept.headers["Cache-Control"]) == (304, "max-age=60, public")


@pytest.mark.parametrize(
    "name", ["", "workbench", "missing.js", "%2e%2e/urls.py", "workbench/..%2f..%2furls.py", "%00"]
)
def test_nothing_else_is_served(browser, name):
    assert browser.get(f"/static/{name}").status_code == 404


def test_it_is_only_read(browser):
    assert browser.post(SCRIPT).status_code == 405
