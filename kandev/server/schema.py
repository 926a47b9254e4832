from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock


def migrate() -> None:
    """Bring the database up to this version of the code."""
    with FileLock(settings.HOME / "migrate.lock"):
        try:
            executor = MigrationExecutor(connection)
        except DatabaseError as error:
            source = "KANDEV_HOME" if connection.vendor == "sqlite" else "KANDEV_DATABASE_URL"
            raise CommandError(f"Cannot open the database ({error}). Check {source}.") from None
        loader = executor.loader
        if unknown := sorted(set(loader.applied_migrations) - set(loader.disk_migrations)):
            raise CommandError(
                f"A newer Kandev wrote this database (migration {'.'.join(unknown[0])}). Upgrade Kandev."
            )
        if executor.migration_plan(loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, skip_checks=True)
