import django.db.models.deletion
from django.db import migrations, models


# Apart from 0002, since PostgreSQL alters no table in the transaction that changed its foreign keys.
class Migration(migrations.Migration):
    dependencies = [("kandev_worktrees", "0002_repository")]

    operations = [
        migrations.RemoveField("worktree", "folder"),
        migrations.RemoveField("merge", "folder"),
        migrations.AlterField(
            "merge",
            "repository",
            models.ForeignKey("kandev_worktrees.repository", django.db.models.deletion.PROTECT, related_name="merges"),
        ),
        migrations.AlterField(
            "worktree",
            "task",
            models.OneToOneField("kandev_tasks.task", django.db.models.deletion.SET_NULL, null=True, related_name="+"),
        ),
    ]
