from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_sessions", "0003_translated_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="speaker",
            name="merged",
            field=models.BooleanField(default=False),
        ),
    ]
