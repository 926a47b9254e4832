from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_forges", "0004_watched_issues"),
    ]

    operations = [
        migrations.RemoveField(
            model_name="forge",
            name="is_watch_denied",
        ),
        migrations.AddField(
            model_name="forge",
            name="watch_detail",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="forge",
            name="watch_trouble",
            field=models.CharField(
                blank=True, choices=[("denied", "Denied"), ("trust", "Trust"), ("unread", "Unread")], max_length=10
            ),
        ),
        migrations.AddField(
            model_name="pullrequest",
            name="ended_early",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="pullrequest",
            name="former_heads",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="pullrequest",
            name="had_checks",
            field=models.BooleanField(default=False),
        ),
    ]
