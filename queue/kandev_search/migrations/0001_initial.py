import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

TABLES = ["kandev_search_indexedmessage", "kandev_search_changedpath"]
CURSORS = ["kandev_search_messagecursor", "kandev_search_pathcursor"]
SQLITE = [
    """CREATE VIRTUAL TABLE {0}_fts USING fts5(
        terms, content='{0}', content_rowid='id', tokenize='ascii', detail='none', columnsize=0)""",
    """CREATE TRIGGER {0}_added AFTER INSERT ON {0} BEGIN
        INSERT INTO {0}_fts(rowid, terms) VALUES (new.id, new.terms); END""",
    """CREATE TRIGGER {0}_deleted AFTER DELETE ON {0} BEGIN
        INSERT INTO {0}_fts({0}_fts, rowid, terms) VALUES ('delete', old.id, old.terms); END""",
]
NOTE_DELETION = """CREATE TRIGGER {0}_deleted AFTER DELETE ON {0} BEGIN
    REPLACE INTO kandev_search_deletions VALUES (1, 0); END"""
POSTGRESQL = [
    "ALTER TABLE {0} ADD vector tsvector GENERATED ALWAYS AS (array_to_tsvector(string_to_array(terms, ' '))) STORED",
    # Each search reads all of the pending list.
    "CREATE INDEX {0}_gin ON {0} USING gin (vector) WITH (gin_pending_list_limit = 256)",
]


def add_text_search(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    is_sqlite = editor.connection.vendor == "sqlite"
    for table in TABLES:
        for statement in SQLITE if is_sqlite else POSTGRESQL:
            editor.execute(statement.format(table))
    if is_sqlite:
        editor.execute("CREATE TABLE kandev_search_deletions (id integer PRIMARY KEY, begun bool NOT NULL)")
        for table in CURSORS:
            editor.execute(NOTE_DELETION.format(table))


def drop_text_search(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    if editor.connection.vendor == "sqlite":
        for table in [*(f"{table}_fts" for table in TABLES), "kandev_search_deletions"]:
            editor.execute(f"DROP TABLE {table}")


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("kandev_sessions", "0007_corrected_speakers"),
        ("kandev_tasks", "0020_drop_merge_due"),
    ]

    operations = [
        migrations.CreateModel(
            name="MessageCursor",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="search_cursor",
                        serialize=False,
                        to="kandev_sessions.session",
                    ),
                ),
                ("revision", models.PositiveBigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="PathCursor",
            fields=[
                (
                    "task",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="search_cursor",
                        serialize=False,
                        to="kandev_tasks.task",
                    ),
                ),
                ("paths", models.JSONField(default=list)),
                ("last_merged_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="ChangedPath",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("terms", models.TextField()),
                ("path", models.TextField()),
                ("merge_id", models.CharField(blank=True, max_length=64)),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="kandev_tasks.task"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="IndexedMessage",
            fields=[
                ("terms", models.TextField()),
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="kandev_sessions.session"
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="kandev_tasks.task"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.RunPython(add_text_search, drop_text_search),
    ]
