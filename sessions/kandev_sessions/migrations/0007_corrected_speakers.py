from django.apps.registry import Apps
from django.db import migrations, models


def pin_speakers(apps: Apps, schema_editor: object) -> None:
    """Keep each corrected sentence with its speaker, since nothing says whether its text or its speaker was changed."""
    corrected = apps.get_model("kandev_sessions", "Segment").objects.filter(corrected=True)
    corrected.exclude(speaker_id="").update(speaker_corrected=True)


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_sessions", "0006_message_text_parts"),
    ]

    operations = [
        migrations.AddField(
            model_name="segment",
            name="speaker_corrected",
            field=models.BooleanField(default=False),
        ),
        migrations.RunPython(pin_speakers, migrations.RunPython.noop),
    ]
