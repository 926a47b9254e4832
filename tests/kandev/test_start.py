"""What the server loads as it starts decides how soon it answers, and how much memory it holds when idle."""

import os
import subprocess
import sys

import pytest

ONLY_WHEN_USED = {"OpenSSL", "acp", "av", "boto3", "markdown_it", "mcp", "numpy", "psycopg", "pydantic", "redis"}
START = """
import contextlib, io, sys
from kandev import cli
sys.argv = ["kandev", "serve", "--help"]
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
    cli.main()
import kandev.asgi, kandev.urls
print(*sys.modules)
import OpenSSL, django.contrib.postgres
"""


@pytest.mark.slow
def test_it_loads_no_library_that_only_a_feature_needs_and_hides_none(tmp_path):
    env = os.environ | {"KANDEV_HOME": str(tmp_path)}
    loaded = subprocess.check_output([sys.executable, "-c", START], env=env, text=True).split()
    assert "twisted" in loaded
    assert ONLY_WHEN_USED & set(loaded) == set()
