import contextlib
import gc
import pkgutil
import sys
from collections.abc import Iterator
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder
from filelock import FileLock

from kandev.core.outages import NoSpace, outage_behind

# Any number will do, as long as every version of Kandev uses the same one.
ADVISORY_LOCK = 0x6B616E646576


def migrate() -> None:
    """Bring the database up to this version of the code."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(startup_lock())
            # By their names alone. To load every migration would slow each start.
            if set(MigrationRecorder(connection).applied_migrations()) == _on_disk():
                return
            executor = MigrationExecutor(connection)
        except DatabaseError as error:
            if isinstance(outage_behind(error), NoSpace):
                raise CommandError(f"Cannot open the database: the disk of {settings.HOME} is full.") from None
            source = "KANDEV_HOME" if connection.vendor == "sqlite" else "KANDEV_DATABASE_URL"
            raise CommandError(f"Cannot open the database ({' '.join(str(error).split())}). Check {source}.") from None
        loader = executor.loader
        if unknown := sorted(set(loader.applied_migrations) - set(loader.disk_migrations)):
            raise CommandError(
                f"A newer Kandev wrote this database (migration {'.'.join(unknown[0])}). Upgrade Kandev."
            )
        if plan := executor.migration_plan(loader.graph.leaf_nodes()):
            _apply_migrations(len(plan), "Upgrading" if loader.applied_migrations else "Creating")


def _apply_migrations(count: int, verb: str) -> None:
    """Migrate, with a bar on a terminal and one line in a log, since it takes seconds."""
    from django.core.management.commands import migrate as stock
    from tqdm import tqdm

    class Migrate(stock.Command):
        def migration_progress_callback(self, action: str, migration: object = None, fake: bool = False) -> None:
            if action == "apply_success":
                bar.update()
                # Each leaves copies of the models behind. `serve` starts with the collector off, and would keep them.
                gc.collect()

    print(f"{verb} the database…", file=sys.stderr, flush=True)
    # Those collections need not walk what is loaded already.
    gc.freeze()
    with tqdm(total=count, disable=None, leave=False, bar_format="{bar} {n}/{total}") as bar:
        call_command(Migrate(), verbosity=0, skip_checks=True)


def _on_disk() -> set[tuple[str, str]]:
    folders = {app.label: str(Path(app.path, "migrations")) for app in apps.get_app_configs()}
    return {(label, module.name) for label, folder in folders.items() for module in pkgutil.iter_modules([folder])}


@contextlib.contextmanager
def startup_lock() -> Iterator[None]:
    """Take a lock that excludes every other process starting on this database."""
    if connection.vendor == "sqlite":
        with FileLock(settings.HOME / "migrate.lock"):
            yield
    else:
        # Not from the pool, which would hide why it cannot connect. Closing it frees the lock.
        with connection.wrap_database_errors:
            holder = connection.Database.connect(**connection.get_connection_params(), autocommit=True)  # type: ignore[attr-defined]
        with holder:
            holder.execute("SELECT pg_advisory_lock(%s)", [ADVISORY_LOCK])
            yield
