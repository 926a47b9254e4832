import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("kandev_sessions", "0007_corrected_speakers"),
        ("kandev_tasks", "0022_step_reviews"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Review",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("step_generation", models.PositiveIntegerField(null=True)),
                ("asked_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("state", models.CharField(blank=True, max_length=64)),
                (
                    "proposed",
                    models.CharField(
                        blank=True,
                        choices=[("approve", "Approve"), ("request_changes", "Request Changes")],
                        max_length=20,
                    ),
                ),
                (
                    "verdict",
                    models.CharField(
                        blank=True,
                        choices=[("approve", "Approve"), ("request_changes", "Request Changes")],
                        max_length=20,
                    ),
                ),
                ("summary", models.TextField(blank=True)),
                ("is_sent", models.BooleanField(default=False)),
                (
                    "asked_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="review", to="kandev_sessions.session"
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="reviews", to="kandev_tasks.task"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="ReviewComment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("path", models.TextField()),
                ("line", models.PositiveIntegerField()),
                ("code", models.TextField(blank=True)),
                ("removed", models.BooleanField(default=False)),
                ("text", models.TextField()),
                ("is_drafted", models.BooleanField(default=False)),
                (
                    "review",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="comments", to="kandev_reviews.review"
                    ),
                ),
            ],
            options={
                "ordering": ["path", "line", "id"],
            },
        ),
    ]
