import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import kandev.core.encrypted
import kandev.core.text


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0003_token_limits"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Bookmark",
            fields=[
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("read_until", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Target",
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
                ("kind", models.CharField(choices=[("apprise", "Apprise"), ("push", "Push")], max_length=10)),
                ("name", models.CharField(max_length=100)),
                ("url", kandev.core.encrypted.EncryptedText(max_length=2000)),
                ("keys", kandev.core.encrypted.EncryptedDict(blank=True, default=dict)),
                ("events", models.JSONField(blank=True, null=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("timezone", models.CharField(default="UTC", max_length=64)),
                ("language", models.CharField(blank=True, max_length=10)),
                ("origin", models.CharField(blank=True, max_length=300)),
                ("quiet_until", models.DateTimeField(blank=True, null=True)),
                ("token", models.CharField(blank=True, max_length=36)),
                ("last_sent_at", models.DateTimeField(blank=True, null=True)),
                ("failures", models.PositiveIntegerField(default=0)),
                ("failing_since", models.DateTimeField(blank=True, null=True)),
                (
                    "problem",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("unreachable", "The service cannot be reached."),
                            ("refused", "The service refused the message."),
                            ("not_public", "The push service is not on a public address."),
                            ("gone", "This browser no longer takes notifications. Turn them on in it again."),
                            ("unusable", "The saved address can no longer be used. Enter it again."),
                        ],
                        max_length=20,
                    ),
                ),
                ("http_status", models.PositiveSmallIntegerField(blank=True, null=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "ordering": ["created_at", "id"],
            },
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("event", models.CharField(max_length=30)),
                ("subject_id", models.CharField(max_length=64)),
                ("reason", models.TextField(blank=True)),
                ("until", models.DateTimeField(blank=True, null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("due_at", models.DateTimeField()),
                (
                    "target",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notices",
                        to="kandev_notifications.target",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Look",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("tab", models.CharField(max_length=64)),
                ("task_id", models.CharField(max_length=64)),
                ("until", models.DateTimeField()),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("user", "tab"), name="one_look_per_tab")],
            },
        ),
    ]
