"""What the server loads as it starts decides how soon it answers, and how much memory it holds when idle."""

import os
import subprocess
import sys

import pytest
from django.conf import settings
from django.db import connection
from filelock import FileLock, Timeout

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


def is_another_start_kept_out():
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            return not cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [schema.ADVISORY_LOCK]).fetchone()[0]
    try:
        with FileLock(settings.HOME / "migrate.lock", blocking=False):
            return False
    except Timeout:
        return True


@pytest.mark.django_db
def test_no_other_start_can_migrate_while_one_compares_the_migrations(monkeypatch):
    on_disk, seen = schema._on_disk(), []
    monkeypatch.setattr(schema, "_on_disk", lambda: seen.append(is_another_start_kept_out()) or on_disk)
    schema.migrate()
    assert seen == [True]
