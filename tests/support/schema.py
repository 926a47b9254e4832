"""Migrated databases, kept between runs. Migrating takes longer than most tests, and each worker needs two."""

import contextlib
import functools
import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import django
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

ROOT = Path(__file__).parents[2]
KEPT = ROOT / ".tools/schemas"


@functools.cache
def migrated_database():
    """Return the path of a SQLite file to copy."""

    def make(home, path):
        _migrate(home, "", f"import django.db as db; db.connection.cursor().execute('VACUUM INTO %s', ['{path}'])")

    return _kept("sqlite3", make)


def create_migrated_database(cluster):
    """Return the URL of a new PostgreSQL database."""

    def make(home, path):
        _migrate(home, url := cluster.create_database())
        subprocess.run([cluster.programs / "pg_dump", "--format=custom", f"--file={path}", url], check=True)

    dump, url = _kept(f"{cluster.programs.parent.name}.dump", make), cluster.create_database()
    subprocess.run([cluster.programs / "pg_restore", "--single-transaction", f"--dbname={url}", dump], check=True)
    return url


@contextlib.contextmanager
def rolled_back(*targets):
    """Take this process's database back to these migrations, yield that time's `apps`, and then migrate it again."""
    executor = MigrationExecutor(connection)
    loader, applied = executor.loader, set(executor.loader.applied_migrations)
    try:
        # `migrate` would build the models anew after each operation of every later migration, undone or not.
        for migration, _backwards in executor.migration_plan(targets):
            applied.remove((migration.app_label, migration.name))
            before = loader.project_state(sorted(applied))
            # Once they are built, each operation rebuilds only those that it touches.
            before.apps.check_models_ready()
            executor.unapply_migration(before, migration)
        yield before.apps
    finally:
        MigrationExecutor(connection).migrate(loader.graph.leaf_nodes())


def _kept(suffix, make):
    """Return a file that is made anew when any migration has changed."""
    digest = hashlib.sha256(django.__version__.encode())
    for path in sorted(path for top in ("kandev", "queue", "routing", "sessions") for path in _sources(ROOT / top)):
        digest.update(path.name.encode() + path.read_bytes())
    KEPT.mkdir(parents=True, exist_ok=True)
    kept = KEPT / f"{digest.hexdigest()[:20]}.{suffix}"
    with FileLock(f"{kept}.lock"):
        if not kept.exists():
            with tempfile.TemporaryDirectory(dir=KEPT) as home:
                make(home, Path(home, "whole"))
                Path(home, "whole").rename(kept)
    return kept


def _migrate(home, url, then=""):
    env = os.environ | {"KANDEV_HOME": home, "KANDEV_DATABASE_URL": url}
    script = f"from kandev.core.schema import migrate; migrate(); {then}"
    subprocess.run([sys.executable, "-m", "kandev", "shell", "-v0", "-c", script], env=env, check=True)


def _sources(top):
    """The migrations, and the files that add rows after them."""
    return [*top.glob("*/migrations/*.py"), *top.glob("*/apps.py")]
