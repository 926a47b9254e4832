from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("kandev_workflow", "0012_landing")]

    operations = [migrations.RenameField("landing", "is_reviewed", "diff_was_seen")]
