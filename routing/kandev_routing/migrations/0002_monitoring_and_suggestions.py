from typing import Any

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import kandev.core.encrypted
from kandev.core.encrypted import encrypting


def keep_keys_and_wishes(apps: Any, schema_editor: Any) -> None:
    """Each library keeps the key that its position gave it, and history learns what the library monitors."""
    libraries = apps.get_model("kandev_routing", "Library").objects
    history = apps.get_model("kandev_routing", "Classification").objects
    for media_type in ("movie", "tv"):
        for number, library in enumerate(libraries.filter(media_type=media_type).order_by("id"), 1):
            libraries.filter(pk=library.pk).update(number=number)
            history.filter(library=library).update(monitor=library.monitor)


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_routing", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="DeletedSeerrRequest",
            fields=[
                ("seerr_key", models.CharField(max_length=100, primary_key=True, serialize=False)),
            ],
        ),
        migrations.CreateModel(
            name="Holdings",
            fields=[
                (
                    "library",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="kandev_routing.library",
                    ),
                ),
                ("titles", models.JSONField(default=dict)),
                ("read_at", models.DateTimeField(auto_now=True)),
            ],
        ),
        migrations.CreateModel(
            name="SeerrConnection",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("url", models.CharField(max_length=500, verbose_name="address")),
                (
                    "api_key",
                    kandev.core.encrypted.EncryptedText(
                        max_length=200,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[!-~]+\\Z", "An API key has no spaces or accents. Copy it again."
                            )
                        ],
                        verbose_name="API key",
                    ),
                ),
                ("caught_up_to", models.DateTimeField(editable=False, null=True)),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.AddField(
            model_name="classification",
            name="busy_until",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="classification",
            name="monitor",
            field=models.CharField(blank=True, max_length=20),
        ),
        migrations.AddField(
            model_name="classification",
            name="waiting",
            field=models.CharField(blank=True, choices=[("add", "Add"), ("monitor", "Monitor")], max_length=10),
        ),
        migrations.AddField(
            model_name="library",
            name="monitor_existing",
            field=models.BooleanField(default=False, verbose_name="monitor titles that are already there"),
        ),
        migrations.AddField(
            model_name="library",
            name="number",
            field=models.PositiveIntegerField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="mediarequest",
            name="cancelled_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="mediarequest",
            name="cancelled_by",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="mediarequest",
            name="is_declined",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="mediarequest",
            name="left_to_a_person",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="observation",
            name="action",
            field=models.CharField(
                choices=[("check", "Checked"), ("monitor", "Asked to monitor")], default="check", max_length=10
            ),
        ),
        migrations.AddField(
            model_name="rule",
            name="networks",
            field=models.JSONField(blank=True, default=list, verbose_name="networks"),
        ),
        migrations.AddField(
            model_name="rule",
            name="not_certifications",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="rule",
            name="not_genres",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="rule",
            name="not_languages",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="rule",
            name="not_networks",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="rule",
            name="not_requesters",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="rule",
            name="not_studios",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="rule",
            name="runtime_from",
            field=models.IntegerField(
                blank=True,
                null=True,
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(9999),
                ],
                verbose_name="shortest runtime, in minutes",
            ),
        ),
        migrations.AddField(
            model_name="rule",
            name="runtime_to",
            field=models.IntegerField(
                blank=True,
                null=True,
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(9999),
                ],
                verbose_name="longest runtime, in minutes",
            ),
        ),
        migrations.AddField(
            model_name="rule",
            name="studios",
            field=models.JSONField(blank=True, default=list, verbose_name="studios"),
        ),
        migrations.AddField(
            model_name="server",
            name="holdings_due_at",
            field=models.DateTimeField(default=django.utils.timezone.now, editable=False),
        ),
        migrations.AlterField(
            model_name="classification",
            name="routing",
            field=models.CharField(
                choices=[
                    ("manual_routing_pending", "manual_routing_pending"),
                    ("routed", "routed"),
                    ("already_in_arr", "already_in_arr"),
                    ("monitored", "monitored"),
                    ("no_mapping", "no_mapping"),
                    ("missing_arr_id", "missing_arr_id"),
                    ("config_missing_or_inactive", "config_missing_or_inactive"),
                    ("missing_tvdb_id", "missing_tvdb_id"),
                    ("lookup_no_series", "lookup_no_series"),
                    ("arr_unreachable", "arr_unreachable"),
                    ("arr_unauthorized", "arr_unauthorized"),
                    ("wrong_folder", "wrong_folder"),
                    ("not_monitored", "not_monitored"),
                    ("seasons_not_monitored", "seasons_not_monitored"),
                    ("season_not_listed", "season_not_listed"),
                    ("monitor_refused", "monitor_refused"),
                    ("search_not_started", "search_not_started"),
                    ("still_working", "still_working"),
                    ("arr_add_failed", "arr_add_failed"),
                    ("unexpected_error", "unexpected_error"),
                    ("not_in_arr", "not_in_arr"),
                ],
                default="manual_routing_pending",
                max_length=30,
            ),
        ),
        migrations.AlterField(
            model_name="observation",
            name="reason",
            field=models.CharField(
                choices=[
                    ("manual_routing_pending", "manual_routing_pending"),
                    ("routed", "routed"),
                    ("already_in_arr", "already_in_arr"),
                    ("monitored", "monitored"),
                    ("no_mapping", "no_mapping"),
                    ("missing_arr_id", "missing_arr_id"),
                    ("config_missing_or_inactive", "config_missing_or_inactive"),
                    ("missing_tvdb_id", "missing_tvdb_id"),
                    ("lookup_no_series", "lookup_no_series"),
                    ("arr_unreachable", "arr_unreachable"),
                    ("arr_unauthorized", "arr_unauthorized"),
                    ("wrong_folder", "wrong_folder"),
                    ("not_monitored", "not_monitored"),
                    ("seasons_not_monitored", "seasons_not_monitored"),
                    ("season_not_listed", "season_not_listed"),
                    ("monitor_refused", "monitor_refused"),
                    ("search_not_started", "search_not_started"),
                    ("still_working", "still_working"),
                    ("arr_add_failed", "arr_add_failed"),
                    ("unexpected_error", "unexpected_error"),
                    ("not_in_arr", "not_in_arr"),
                ],
                max_length=30,
            ),
        ),
        *encrypting(
            "kandev_routing_server",
            "api_key",
            migrations.AlterField(
                model_name="server",
                name="api_key",
                field=kandev.core.encrypted.EncryptedText(
                    max_length=200,
                    validators=[
                        django.core.validators.RegexValidator(
                            "\\A[!-~]+\\Z", "An API key has no spaces or accents. Copy it again."
                        )
                    ],
                    verbose_name="API key",
                ),
            ),
        ),
        *encrypting(
            "kandev_routing_webhook",
            "secret",
            migrations.AlterField(
                model_name="webhook",
                name="secret",
                field=kandev.core.encrypted.EncryptedText(max_length=100),
            ),
        ),
        migrations.AddIndex(
            model_name="classification",
            index=models.Index(
                condition=models.Q(("waiting", ""), _negated=True), fields=["id"], name="waiting_routings"
            ),
        ),
        migrations.RunPython(keep_keys_and_wishes, migrations.RunPython.noop),
    ]
