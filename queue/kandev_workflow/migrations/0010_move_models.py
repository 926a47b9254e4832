from typing import Any

from django.db import migrations

# Each model's old name, and its new app and name.
MOVED = {
    "checkpoint": ("kandev_worktrees", "checkpoint"),
    "forge": ("kandev_forges", "forge"),
    "merge": ("kandev_worktrees", "merge"),
    "pullrequest": ("kandev_forges", "pullrequest"),
    "review": ("kandev_worktrees", "diffstatus"),
    "worktree": ("kandev_worktrees", "worktree"),
}


def move_content_types(apps: Any, schema_editor: Any) -> None:
    """Keep the permissions that were given, and the admin's history, with their models."""
    for old, (app, new) in MOVED.items():
        kinds = apps.get_model("contenttypes", "ContentType").objects.filter(app_label="kandev_workflow", model=old)
        for permission in apps.get_model("auth", "Permission").objects.filter(content_type__in=kinds):
            permission.codename = permission.codename.replace(old, new)
            permission.save()
        kinds.update(app_label=app, model=new)


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("contenttypes", "0002_remove_content_type_name"),
        ("kandev_forges", "0001_initial"),
        ("kandev_workflow", "0009_worktree_ignored_files"),
        ("kandev_worktrees", "0001_initial"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(state_operations=[migrations.DeleteModel(name) for name in MOVED]),
        migrations.RunPython(move_content_types),
    ]
