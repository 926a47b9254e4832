from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_worktrees", "0003_drop_repository_paths"),
    ]

    operations = [
        migrations.AddField(
            model_name="worktree",
            name="caches_freed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="worktree",
            name="on_base_files",
            field=models.BooleanField(default=False),
        ),
    ]
