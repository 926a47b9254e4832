from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import migrations, models


def keep_erasure_dates(apps: Any, schema_editor: Any) -> None:
    """The speakers were told that their audio goes after 30 days, unless an admin had set a retention."""
    if settings.AUDIO_RETENTION_DAYS is None:
        apps.get_model("kandev_recordings", "Audio").objects.update(
            erase_at=models.F("uploaded_at") + timedelta(days=30)
        )


def add_recordings(apps: Any, schema_editor: Any) -> None:
    recording = apps.get_model("kandev_recordings", "Recording")
    lacking = apps.get_model("kandev_sessions", "Session").objects.filter(kind="recording", recording=None)
    rows = [recording(session_id=pk, added_at=start) for pk, start in lacking.values_list("pk", "started_at")]
    recording.objects.bulk_create(rows, batch_size=500)


def pad_drafts(apps: Any, schema_editor: Any) -> None:
    """Give a sentence that was saved without its words' times a null in their place."""
    drafts = apps.get_model("kandev_recordings", "Draft").objects
    for pk in list(drafts.values_list("pk", flat=True)):
        drafts.filter(pk=pk).update(sentences=[[*one, None][:4] for one in drafts.get(pk=pk).sentences])


class Migration(migrations.Migration):
    dependencies = [("kandev_recordings", "0002_voices_and_corrections")]

    operations = [
        migrations.AddField(model_name="audio", name="erase_at", field=models.DateTimeField(blank=True, null=True)),
        migrations.RunPython(keep_erasure_dates, migrations.RunPython.noop),
        migrations.RunPython(add_recordings, migrations.RunPython.noop),
        migrations.RunPython(pad_drafts, migrations.RunPython.noop),
    ]
