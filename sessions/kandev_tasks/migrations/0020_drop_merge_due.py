from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_tasks", "0019_pull_request_step"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="task",
            name="task_merges_due",
        ),
        migrations.RemoveField(
            model_name="task",
            name="merge_due",
        ),
        migrations.RemoveField(
            model_name="task",
            name="merging_step",
        ),
    ]
