from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_recordings", "0003_kept_audio"),
    ]

    operations = [
        migrations.AddField(
            model_name="audio",
            name="voices_alternative",
            field=models.PositiveSmallIntegerField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="at_stake",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="job",
            name="discard",
            field=models.JSONField(blank=True, default=list),
        ),
    ]
