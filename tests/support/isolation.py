"""A plugin that starts each test from the same state, whichever tests ran before it in its worker."""

import contextlib
import functools
import os
import shutil
import sqlite3
from concurrent import futures

import hypothesis
import pytest
from django.conf import settings
from django.contrib.contenttypes.models import ContentType
from django.db import connection, transaction
from django.test import TransactionTestCase
from django.utils import timezone, translation
from hypothesis.internal.conjecture import providers

from kandev.core import batches, database, spare_space
from kandev_execution import bubblewrap, git_folders, limit_watch, npx, toolchains
from kandev_execution.network import networks
from kandev_files import name_cache
from kandev_forges import answer_cache
from kandev_git import snapshots
from kandev_notifications import sender
from kandev_programs import host
from kandev_queue.apps import create_settings_row
from kandev_routing import suggestions
from kandev_tasks.apps import create_shell_profile
from tests.support.schema import migrated_database
from tests.support.waiting import wait_for

HOME = settings.HOME
# Converted models take long to make, and are named for their source.
KEPT_IN_HOME = {"models", *os.listdir(HOME)}  # noqa: PTH208
KEPT_TABLES = ("auth_permission", "django_content_type", "django_migrations")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("seeded")
# It would also draw constants from whichever modules earlier tests have imported, so a seed would not fix the examples.
providers._get_local_constants = lambda: providers._local_constants

_pool_work = set()


@pytest.fixture(autouse=True)
def isolated():
    yield
    _finish_pool_work()
    # Django's test client leaves its last request's language active.
    translation.deactivate()
    timezone.deactivate()
    _clear_caches()
    _empty_home()


def _clear_caches():
    """Clear what the source keeps by a key that another test can repeat: a row's id, a commit, a port or a path."""
    for kept in (git_folders._cache, answer_cache._kept, name_cache._kept, npx._programs, snapshots._submodules_in):
        kept.clear()
    for function in (suggestions._precedents, toolchains._toolchains, toolchains._installations_among):
        function.cache_clear()
    bubblewrap._working.clear()
    ContentType.objects.clear_cache()
    while spare_space._files:
        spare_space._files.popitem()[1].close()
    # Its thread stays awake for seconds, with the disks and floors that it began with.
    limit_watch._watch = limit_watch.LimitWatch()
    batches._latest, host._host, answer_cache._size = None, None, 0


def _empty_home():
    for path in HOME.iterdir():
        if path.name not in KEPT_IN_HOME:
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)


def _tracked(submit):
    def track(*args, **kwargs):
        _pool_work.add(future := submit(*args, **kwargs))
        future.add_done_callback(_pool_work.discard)
        return future

    return track


def _finish_pool_work():
    """Wait for calls that nobody awaits any more. They would go on to write among the next test's rows."""
    wait_for(lambda: not networks._saving, "a sandbox's hosts to be saved", 120)
    unfinished = futures.wait(_pool_work.copy(), 120).not_done
    _pool_work.clear()
    assert not unfinished, "The test left a call running in one of Kandev's thread pools."


def _restore_database(case):
    """Replace Django's flush, which is slow, misses the text search's tables and lets ids go on counting."""
    _finish_pool_work()
    _empty_tables() if settings.ON_POSTGRESQL else _copy_migrated_pages()


@functools.cache
def _migrated():
    return sqlite3.connect(f"{migrated_database().as_uri()}?immutable=1", uri=True)


def _copy_migrated_pages():
    """Copy through SQLite, and not over the file, which the pools' threads keep open."""

    def refuse_to_retry(status, remaining, total):
        assert status == sqlite3.SQLITE_DONE, "The test left a connection that holds the write lock."

    connection.close()
    with contextlib.closing(sqlite3.connect(connection.settings_dict["NAME"], timeout=60)) as used:
        used.execute("PRAGMA synchronous = OFF")
        _migrated().backup(used, progress=refuse_to_retry)


def _empty_tables():
    with transaction.atomic(), connection.cursor() as cursor:
        tables = set(connection.introspection.django_table_names()) - set(KEPT_TABLES)
        cursor.execute("; ".join(f'DELETE FROM "{table}"' for table in tables))
        kept = [f"{table}_id_seq" for table in KEPT_TABLES]
        cursor.execute("SELECT setval(oid, 1, false) FROM pg_class WHERE relkind = 'S' AND relname <> ALL(%s)", [kept])
        create_shell_profile()
        create_settings_row()


TransactionTestCase._fixture_teardown = _restore_database
for _pool in {database.executor, database.side_executor, database.slow_executor, sender.executor}:
    _pool.submit = _tracked(_pool.submit)
