"""What the server loads as it starts decides how soon it answers, and how much memory it holds when idle."""

import os
import subprocess
import sys

import pytest

from kandev.core import schema

pytestmark = pytest.mark.both_databases

ONLY_WHEN_USED = {
    *("OpenSSL", "aiohttp", "apprise", "boto3", "httpx2", "ijson", "psycopg", "pywebpush", "redis", "requests"),
    *("acp", "cronsim", "mcp", "pydantic", "starlette"),
    *("chardet", "click", "markdown", "markdown_it", "nh3", "pygments", "yaml"),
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
import OpenSSL, django.contrib.postgres, pygments, requests
"""


@pytest.mark.slow
def test_it_loads_no_library_that_only_a_feature_needs_and_hides_none(tmp_path):
    env = os.environ | {"KANDEV_HOME": str(tmp_path)}
    loaded = subprocess.check_output([sys.executable, "-c", START], env=env, text=True).split()
    assert "twisted" in loaded
    assert ONLY_WHEN_USED & set(loaded) == set()


@pytest.mark.django_db
def test_a_database_that_is_up_to_date_loads_no_migration(monkeypatch):
    monkeypatch.setattr(schema, "MigrationExecutor", lambda connection: pytest.fail("It loaded the migrations."))
    schema.migrate()
