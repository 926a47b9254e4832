from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_tasks", "0021_sources"),
    ]

    operations = [
        migrations.AddField(
            model_name="step",
            name="reviews",
            field=models.BooleanField(default=False),
        ),
    ]
