from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_tasks", "0013_workspace_copy_files"),
    ]

    operations = [
        migrations.AlterField(
            model_name="agentprofile",
            name="on_limit",
            field=models.CharField(
                choices=[
                    ("pause", "Pause, and wait for a person"),
                    ("wait", "Wait for the reset, then go on"),
                    ("hand_over", "Hand over to another agent"),
                ],
                default="wait",
                max_length=10,
                verbose_name="at a usage limit",
            ),
        ),
    ]
