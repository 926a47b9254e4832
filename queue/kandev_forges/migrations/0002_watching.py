import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_forges", "0001_initial"),
        ("kandev_tasks", "0017_budgets"),
    ]

    operations = [
        migrations.AddField(
            model_name="forge",
            name="follows_up",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="forge",
            name="max_rounds",
            field=models.PositiveSmallIntegerField(default=5),
        ),
        migrations.AddField(
            model_name="forge",
            name="saved_at",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AddField(
            model_name="forge",
            name="site_depth",
            field=models.PositiveSmallIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="forge",
            name="trouble",
            field=models.CharField(
                blank=True, choices=[("token", "Token"), ("away", "Away"), ("limit", "Limit")], max_length=10
            ),
        ),
        migrations.AddField(
            model_name="forge",
            name="troubled_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="forge",
            name="trusted_users",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="forge",
            name="watch_label",
            field=models.CharField(blank=True, max_length=100),
        ),
        migrations.AddField(
            model_name="forge",
            name="watch_step",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="kandev_tasks.step"
            ),
        ),
        migrations.AddField(
            model_name="forge",
            name="watched_at",
            field=models.DateTimeField(null=True),
        ),
    ]
