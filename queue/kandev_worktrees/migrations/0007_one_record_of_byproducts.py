import json
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import migrations


def move_setup_files(apps: Any, schema_editor: Any) -> None:
    """Write what each set-up made into the record that lies beside the task's checkpoints."""
    rows = apps.get_model("kandev_worktrees", "Worktree").objects.using(schema_editor.connection.alias)
    for path, made in rows.exclude(path="").values_list("path", "setup_files"):
        if made and Path(path).is_dir():
            record = Path(settings.WORKTREES, ".checkpoints", Path(path).name, "byproducts.json")
            known, run, before, aside, spared = (
                json.loads(record.read_text()) if record.exists() else ({}, "", [], [], [])
            )
            record.parent.mkdir(0o700, parents=True, exist_ok=True)
            draft = record.with_suffix(".new")
            draft.write_text(json.dumps([made | known, run, before, aside, sorted({*spared, *made})]))
            draft.replace(record)


class Migration(migrations.Migration):
    dependencies = [("kandev_worktrees", "0006_several_repositories")]

    operations = [
        migrations.RunPython(move_setup_files, migrations.RunPython.noop),
        migrations.RemoveField("worktree", "setup_files"),
    ]
