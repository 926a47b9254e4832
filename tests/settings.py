"""Kandev's own settings on a scratch folder. TEST_DATABASE=postgresql selects a throwaway cluster."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

SCRATCH = Path(tempfile.mkdtemp(prefix="kandev-test-"))
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)
ON_POSTGRESQL = os.environ.get("TEST_DATABASE") == "postgresql"

for name in [name for name in os.environ if name.startswith("KANDEV_")]:
    del os.environ[name]
os.environ["KANDEV_HOME"] = str(SCRATCH / "home")
os.environ["KANDEV_WHISPER_MODEL"] = "openai/whisper-tiny"
# Whisper's threads spin while they wait for each other, which is ruinous beside other tests.
os.environ.setdefault("OMP_NUM_THREADS", "1")
if ON_POSTGRESQL:
    # `django_db_setup` fills in the port and the name.
    os.environ["KANDEV_DATABASE_URL"] = "postgresql://kandev@127.0.0.1/kandev"

from kandev.settings import *  # noqa: E402, F403
from kandev.settings import DATABASES  # noqa: E402

if not ON_POSTGRESQL:
    # Apart from the data folder's own, which commands that tests start would open.
    DATABASES["default"]["NAME"] = str(SCRATCH / "test.sqlite3")
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
