from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_tasks", "0016_network"),
    ]

    operations = [
        migrations.AddField(
            model_name="workspace",
            name="daily_tokens",
            field=models.PositiveBigIntegerField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="workspace",
            name="daily_turns",
            field=models.PositiveIntegerField(blank=True, null=True),
        ),
    ]
