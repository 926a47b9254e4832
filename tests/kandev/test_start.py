"""What the server loads as it starts decides how soon it answers, and how much memory it holds when idle."""

import os
import subprocess
import sys

import pytest

from kandev.server import schema

ONLY_WHEN_USED = {
    *("OpenSSL", "aiohttp", "apprise", "boto3", "httpx2", "ijson", "psycopg", "pywebpush", "redis", "requests"),
    *("acp", "cronsim", "h11", "mcp", "pydantic"),
    *("chardet", "click", "markdown", "markdown_it", "nh3", "pygments"),
    *("av", "ctranslate2", "faster_whisper", "huggingface_hub", "numpy", "onnxruntime", "tqdm"),
}
START = """
import contextlib, io, sys
from kandev import cli
sys.argv = ["kandev", "serve", "--help"]
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
    cli.main()
import kandev.asgi, kandev.urls
print(*sys.modules)
from django.urls import path
path("<id:pk>", kandev.urls.views.healthz)
from kandev.urls import swagger_policy
import kandev.routes, kandev.server.loops
print(*sys.modules)
import OpenSSL, django.contrib.postgres, pygments, requests
"""


@pytest.mark.slow
def test_it_loads_no_library_that_only_a_feature_needs_and_hides_none(tmp_path):
    env = os.environ | {"KANDEV_HOME": str(tmp_path)}
    lines = subprocess.check_output([sys.executable, "-c", START], env=env, text=True).splitlines()
    at_first, loaded = map(str.split, lines)
    assert "twisted" in at_first
    assert {"kandev.routes", "kandev.server.loops"} & set(at_first) == set()
    assert ONLY_WHEN_USED & set(loaded) == set()


@pytest.mark.django_db
def test_a_database_that_is_up_to_date_loads_no_migration(monkeypatch):
    monkeypatch.setattr(schema, "MigrationExecutor", lambda connection: pytest.fail("It loaded the migrations."))
    schema.migrate()
