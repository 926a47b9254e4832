import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import kandev.core.text


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("kandev_tasks", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Schedule",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=kandev.core.text.new_id,
                        editable=False,
                        max_length=64,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("cron", models.CharField(max_length=200)),
                ("timezone", models.CharField(default="UTC", max_length=64)),
                ("title", models.CharField(max_length=200)),
                ("description", models.TextField(blank=True, max_length=20000)),
                ("is_active", models.BooleanField(default=True)),
                ("next_run_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                ("last_run_at", models.DateTimeField(blank=True, null=True)),
                (
                    "last_outcome",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("created", "A task was created."),
                            ("still_working", "Skipped, because the last run's task was still working."),
                            ("no_step", "Skipped, because its step was deleted. Choose another."),
                            (
                                "no_author",
                                "Skipped, because whoever saved it has left the workspace. Save it to take it over.",
                            ),
                            ("failed", "The task could not be created. The server's log has the cause."),
                            ("restored", "It was turned off when a backup was restored."),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "author",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "last_task",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="kandev_tasks.task",
                    ),
                ),
                (
                    "step",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="kandev_tasks.step",
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="schedules",
                        to="kandev_tasks.workspace",
                    ),
                ),
            ],
            options={
                "ordering": ["name", "id"],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("is_active", True), ("next_run_at", None), _connector="OR"),
                        name="only_active_schedules_run",
                    )
                ],
            },
        ),
    ]
