"""A migrated SQLite database, kept between runs. Migrating takes longer than most tests, and each worker needs two."""

import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import django
from filelock import FileLock

ROOT = Path(__file__).parents[2]
KEPT = ROOT / ".tools/schemas"


def migrated_database():
    """Return the path of a file to copy. It is made anew when any migration has changed."""
    digest = hashlib.sha256(django.__version__.encode())
    for path in sorted(path for top in ("kandev", "queue", "routing", "sessions") for path in _sources(ROOT / top)):
        digest.update(path.name.encode() + path.read_bytes())
    KEPT.mkdir(parents=True, exist_ok=True)
    kept = KEPT / f"{digest.hexdigest()[:20]}.sqlite3"
    with FileLock(f"{kept}.lock"):
        if not kept.exists():
            with tempfile.TemporaryDirectory(dir=KEPT) as home:
                env = os.environ | {"KANDEV_HOME": home, "KANDEV_DATABASE_URL": ""}
                script = f"import django.db as db; db.connection.cursor().execute('VACUUM INTO %s', ['{home}/whole'])"
                script = f"from kandev.core.schema import migrate; migrate(); {script}"
                subprocess.run([sys.executable, "-m", "kandev", "shell", "-v0", "-c", script], env=env, check=True)
                Path(home, "whole").rename(kept)
    return kept


def _sources(top):
    """The migrations, and the files that add rows after them."""
    return [*top.glob("*/migrations/*.py"), *top.glob("*/apps.py")]
