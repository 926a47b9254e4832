import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

import kandev.core.text


def give_each_merge_a_group(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    apps.get_model("kandev_worktrees", "Merge").objects.update(group=models.F("id"))


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_tasks", "0022_step_reviews"),
        ("kandev_worktrees", "0005_diff_paths"),
    ]

    operations = [
        migrations.AddField(
            model_name="merge",
            name="group",
            field=models.CharField(default=kandev.core.text.new_id, max_length=64),
        ),
        migrations.AddField(
            model_name="merge",
            name="prefix",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="repository",
            name="forge_url",
            field=models.CharField(blank=True, max_length=500),
        ),
        migrations.AddField(
            model_name="repository",
            name="is_included",
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name="repository",
            name="is_writable",
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name="worktree",
            name="prefix",
            field=models.TextField(blank=True),
        ),
        migrations.AlterField(
            model_name="diffstatus",
            name="base_commit",
            field=models.TextField(blank=True),
        ),
        migrations.AlterField(
            model_name="worktree",
            name="task",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="kandev_tasks.task",
            ),
        ),
        migrations.AddConstraint(
            model_name="worktree",
            constraint=models.UniqueConstraint(fields=("task", "prefix"), name="one_worktree_per_place"),
        ),
        migrations.RunPython(give_each_merge_a_group, migrations.RunPython.noop),
    ]
