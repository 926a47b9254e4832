import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import kandev.core.encrypted
import kandev.core.text


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_workflow", "0009_worktree_ignored_files"),
        ("kandev_tasks", "0014_wait_at_a_limit"),
    ]

    # The tables are those that kandev_workflow made.
    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="Forge",
                    fields=[
                        (
                            "workspace",
                            models.OneToOneField(
                                on_delete=django.db.models.deletion.CASCADE,
                                primary_key=True,
                                related_name="forge",
                                serialize=False,
                                to="kandev_tasks.workspace",
                            ),
                        ),
                        (
                            "kind",
                            models.CharField(
                                choices=[("github", "GitHub"), ("gitlab", "GitLab"), ("gitea", "Gitea / Forgejo")],
                                max_length=10,
                            ),
                        ),
                        ("url", models.CharField(max_length=500)),
                        ("token", kandev.core.encrypted.EncryptedText(max_length=1000)),
                        ("retry_at", models.DateTimeField(null=True)),
                    ],
                    options={
                        "db_table": "kandev_workflow_forge",
                    },
                ),
                migrations.CreateModel(
                    name="PullRequest",
                    fields=[
                        (
                            "task",
                            models.OneToOneField(
                                on_delete=django.db.models.deletion.CASCADE,
                                primary_key=True,
                                related_name="pull_request",
                                serialize=False,
                                to="kandev_tasks.task",
                            ),
                        ),
                        ("token", models.CharField(default=kandev.core.text.new_id, max_length=64)),
                        ("claimed_at", models.DateTimeField(default=django.utils.timezone.now)),
                        ("number", models.PositiveBigIntegerField(null=True)),
                        ("url", models.TextField(blank=True)),
                        (
                            "state",
                            models.CharField(
                                choices=[("open", "open"), ("merged", "merged"), ("closed", "closed")],
                                default="open",
                                max_length=10,
                            ),
                        ),
                        ("has_landed", models.BooleanField(default=False)),
                        ("checks", models.JSONField(default=list)),
                        ("reviews", models.JSONField(default=list)),
                        ("problem", models.TextField(blank=True)),
                        ("checked_at", models.DateTimeField(default=django.utils.timezone.now)),
                    ],
                    options={
                        "db_table": "kandev_workflow_pullrequest",
                    },
                ),
            ]
        )
    ]
