from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("kandev_worktrees", "0007_one_record_of_byproducts")]

    operations = [migrations.AddField("diffstatus", "passed_states", models.JSONField(default=dict))]
