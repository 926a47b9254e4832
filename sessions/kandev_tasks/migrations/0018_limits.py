from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_tasks", "0017_budgets"),
    ]

    operations = [
        migrations.AddField(
            model_name="workspace",
            name="max_memory_mb",
            field=models.PositiveIntegerField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="workspace",
            name="max_processes",
            field=models.PositiveIntegerField(default=2000),
        ),
    ]
