from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("kandev_tasks", "0014_wait_at_a_limit")]

    operations = [migrations.RenameField("task", "held_for", "files_locked_for")]
