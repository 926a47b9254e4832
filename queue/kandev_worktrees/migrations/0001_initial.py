import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import kandev.core.text


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_workflow", "0009_worktree_ignored_files"),
        ("kandev_sessions", "0004_merged_voices"),
        ("kandev_tasks", "0014_wait_at_a_limit"),
    ]

    # The tables are those that kandev_workflow made.
    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="Checkpoint",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        (
                            "kind",
                            models.CharField(
                                choices=[
                                    ("turn", "Turn"),
                                    ("restore", "Restore"),
                                    ("discard", "Discard"),
                                    ("update", "Update"),
                                    ("commit", "Commit"),
                                ],
                                default="turn",
                                max_length=10,
                            ),
                        ),
                        ("turn_generation", models.PositiveIntegerField(null=True)),
                        ("before", models.TextField(blank=True)),
                        ("after", models.TextField(blank=True)),
                        ("file_count", models.PositiveIntegerField(default=0)),
                        ("added", models.PositiveIntegerField(default=0)),
                        ("removed", models.PositiveIntegerField(default=0)),
                        ("left_out", models.JSONField(default=list)),
                        ("note", models.TextField(blank=True)),
                        ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                        (
                            "session",
                            models.ForeignKey(
                                null=True,
                                on_delete=django.db.models.deletion.SET_NULL,
                                related_name="+",
                                to="kandev_sessions.session",
                            ),
                        ),
                        (
                            "task",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="checkpoints",
                                to="kandev_tasks.task",
                            ),
                        ),
                    ],
                    options={
                        "db_table": "kandev_workflow_checkpoint",
                    },
                ),
                migrations.CreateModel(
                    name="DiffStatus",
                    fields=[
                        (
                            "task",
                            models.OneToOneField(
                                on_delete=django.db.models.deletion.CASCADE,
                                primary_key=True,
                                related_name="diff_status",
                                serialize=False,
                                to="kandev_tasks.task",
                            ),
                        ),
                        ("state", models.CharField(blank=True, max_length=64)),
                        ("file_count", models.PositiveIntegerField(default=0)),
                        ("added", models.PositiveIntegerField(default=0)),
                        ("removed", models.PositiveIntegerField(default=0)),
                        ("base_commit", models.CharField(blank=True, max_length=64)),
                        ("behind", models.PositiveIntegerField(default=0)),
                        ("conflicts", models.JSONField(default=list)),
                        ("test_passed", models.BooleanField(null=True)),
                        ("test_state", models.CharField(blank=True, max_length=64)),
                        ("entered_state", models.CharField(blank=True, max_length=64)),
                        ("entered_generation", models.PositiveIntegerField(null=True)),
                        (
                            "test_step",
                            models.ForeignKey(
                                null=True,
                                on_delete=django.db.models.deletion.SET_NULL,
                                related_name="+",
                                to="kandev_tasks.step",
                            ),
                        ),
                    ],
                    options={
                        "db_table": "kandev_workflow_review",
                    },
                ),
                migrations.CreateModel(
                    name="Merge",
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
                        ("repository", models.TextField()),
                        ("base_branch", models.TextField()),
                        ("checkout", models.TextField(blank=True)),
                        ("base_commit", models.CharField(blank=True, max_length=64)),
                        ("head", models.CharField(blank=True, max_length=64)),
                        ("work", models.CharField(blank=True, max_length=64)),
                        ("commit", models.CharField(blank=True, max_length=64)),
                        ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                        ("merged_at", models.DateTimeField(db_index=True, null=True)),
                        (
                            "task",
                            models.ForeignKey(
                                null=True,
                                on_delete=django.db.models.deletion.SET_NULL,
                                related_name="merges",
                                to="kandev_tasks.task",
                            ),
                        ),
                    ],
                    options={
                        "db_table": "kandev_workflow_merge",
                    },
                ),
                migrations.CreateModel(
                    name="Worktree",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        (
                            "stage",
                            models.CharField(
                                choices=[
                                    ("in_place", "In Place"),
                                    ("planned", "Planned"),
                                    ("created", "Created"),
                                    ("ready", "Ready"),
                                ],
                                max_length=10,
                            ),
                        ),
                        ("repository", models.TextField(blank=True)),
                        ("path", models.TextField(blank=True)),
                        ("branch", models.CharField(blank=True, max_length=100)),
                        ("base_branch", models.TextField(blank=True)),
                        ("start_commit", models.CharField(blank=True, max_length=64)),
                        (
                            "release",
                            models.CharField(
                                blank=True, choices=[("if_merged", "If Merged"), ("discard", "Discard")], max_length=10
                            ),
                        ),
                        ("sandboxed", models.BooleanField(default=False)),
                        ("setup_files", models.JSONField(default=dict)),
                        ("given_up_files", models.JSONField(default=list)),
                        (
                            "task",
                            models.OneToOneField(
                                null=True,
                                on_delete=django.db.models.deletion.SET_NULL,
                                related_name="worktree",
                                to="kandev_tasks.task",
                            ),
                        ),
                    ],
                    options={
                        "db_table": "kandev_workflow_worktree",
                    },
                ),
            ]
        )
    ]
