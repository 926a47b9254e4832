import gzip
import os
from pathlib import Path

import pytest
from django.contrib.staticfiles import finders

from kandev.server import static

SCRIPT = "/static/workbench/frame.js"
BROWSER = {"Accept-Encoding": "gzip, deflate, br"}


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("workbench/frame.js", "text/javascript"),
        ("workbench/kandev.css", "text/css"),
        ("workbench/icons.svg", "image/svg+xml"),
        ("admin/css/base.css", "text/css"),
    ],
)
def test_text_is_compressed_for_those_who_ask(client, name, kind):
    stored = Path(finders.find(name)).read_bytes()
    packed, plain = client.get(f"/static/{name}", headers=BROWSER), client.get(f"/static/{name}")

    assert (packed["Content-Encoding"], gzip.decompress(packed.content)) == ("gzip", stored)
    assert (plain.get("Content-Encoding"), plain.content) == (None, stored)
    for response in (packed, plain):
        assert response["Content-Type"] == f"{kind}; charset=utf-8"
        assert response["Content-Length"] == str(len(response.content))
        assert (response["Vary"], response["X-Content-Type-Options"]) == ("Accept-Encoding", "nosniff")


def test_a_picture_is_sent_as_it_is(client):
    response = client.get("/static/notifications/icon-192.png", headers=BROWSER)
    assert (response["Content-Type"], response.content[1:4]) == ("image/png", b"PNG")


def test_a_browser_keeps_its_copy_until_the_file_changes(client, monkeypatch, tmp_path):
    file = tmp_path / "frame.js"
    file.write_text("old")
    os.utime(file, (1, 1))
    monkeypatch.setattr(static, "_files", lambda: {SCRIPT: file})
    again = BROWSER | {"If-None-Match": client.get(SCRIPT, headers=BROWSER)["ETag"]}

    kept = client.get(SCRIPT, headers=again)
    assert (kept.status_code, kept["Cache-Control"]) == (304, "max-age=60, public")
    file.write_text("new")
    assert gzip.decompress(client.get(SCRIPT, headers=again).content) == b"new"


@pytest.mark.parametrize("name", ["", "workbench", "missing.js", "../urls.py", "workbench/../../urls.py", "%00"])
def test_nothing_else_is_served(client, db, name):
    assert client.get(f"/static/{name}").status_code == 404


def test_it_is_only_read(client):
    assert client.post(SCRIPT).status_code == 405
