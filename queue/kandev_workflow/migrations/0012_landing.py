import hashlib
from typing import Any

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import kandev.core.text


def line_up_due_tasks(apps: Any, schema_editor: Any) -> None:
    """Put the tasks in line that a step had yet to merge, or had sent to be tested again."""
    worktrees = apps.get_model("kandev_worktrees", "Worktree").objects
    for task in apps.get_model("kandev_tasks", "Task").objects.filter(merge_due=True, archived_at=None):
        path, base = worktrees.filter(task=task).values_list("repository__path", "base_branch").first() or ("", "")
        apps.get_model("kandev_workflow", "Landing").objects.create(
            task=task,
            line=hashlib.sha256(ascii((path or "", base)).encode()).hexdigest(),
            asked_at=task.entered_at,
            step=task.step if task.step.merges_on_entry else task.merging_step,
        )


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_tasks", "0019_pull_request_step"),
        ("kandev_workflow", "0011_condition"),
        ("kandev_worktrees", "0003_drop_repository_paths"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    run_before = [("kandev_tasks", "0020_drop_merge_due")]

    operations = [
        migrations.CreateModel(
            name="Landing",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("line", models.CharField(db_index=True, max_length=64)),
                (
                    "stage",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("merging", "Merging"),
                            ("testing", "Testing"),
                            ("returned", "Returned"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        default="waiting",
                        max_length=10,
                    ),
                ),
                ("token", models.CharField(default=kandev.core.text.new_id, max_length=64, unique=True)),
                ("asked_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("is_returning", models.BooleanField(default=False)),
                ("states", models.JSONField(default=list)),
                ("is_reviewed", models.BooleanField(default=False)),
                ("message", models.TextField(blank=True)),
                ("squash", models.BooleanField(default=False)),
                ("base_commit", models.CharField(blank=True, max_length=64)),
                ("tries", models.PositiveIntegerField(default=0)),
                ("retry_at", models.DateTimeField(null=True)),
                (
                    "approved_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "origin",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="kandev_tasks.step",
                    ),
                ),
                (
                    "step",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="kandev_tasks.step",
                    ),
                ),
                (
                    "task",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="landing", to="kandev_tasks.task"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("stage__in", ["merging", "testing"])),
                        fields=("line",),
                        name="one_landing_per_line",
                    )
                ],
            },
        ),
        migrations.RunPython(line_up_due_tasks, migrations.RunPython.noop),
    ]
