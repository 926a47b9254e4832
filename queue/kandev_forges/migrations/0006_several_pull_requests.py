import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

import kandev.core.text


def name_tasks(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """Copy each request's key, which was its task's id. It keeps that key, so its feedback stays with it."""
    apps.get_model("kandev_forges", "PullRequest").objects.update(task_id=models.F("id"))


def key_field(column: str | None) -> "models.CharField[str, str]":
    default = kandev.core.text.new_id
    return models.CharField(
        primary_key=True, max_length=64, default=default, editable=False, serialize=False, db_column=column
    )


def task_field(*, null: bool) -> "models.ForeignKey[models.Model, models.Model]":
    return models.ForeignKey(
        "kandev_tasks.task",
        django.db.models.deletion.CASCADE,
        null=null,
        db_index=False,
        related_name="pull_requests",
        related_query_name="pull_request",
    )


class Migration(migrations.Migration):
    dependencies = [("kandev_forges", "0005_watch_problems")]

    operations = [
        # The column is renamed in a step of its own. Only then does SQLite mend the feedback's reference to it.
        migrations.AlterField("pullrequest", "task", key_field("task_id")),
        migrations.RenameField("pullrequest", "task", "id"),
        migrations.AlterField("pullrequest", "id", key_field(None)),
        migrations.AddField("pullrequest", "prefix", models.TextField(blank=True)),
        migrations.AddField("pullrequest", "address", models.CharField(blank=True, max_length=500)),
        migrations.AddField("pullrequest", "task", task_field(null=True)),
        migrations.RunPython(name_tasks, migrations.RunPython.noop),
        migrations.AlterField("pullrequest", "task", task_field(null=False)),
        migrations.AlterModelOptions("pullrequest", {"ordering": ["prefix"]}),
        migrations.AddConstraint(
            "pullrequest", models.UniqueConstraint(fields=("task", "prefix"), name="one_request_per_repository")
        ),
    ]
