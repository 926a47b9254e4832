from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_queue", "0010_budgets"),
    ]

    operations = [
        migrations.AlterField(
            model_name="queuestate",
            name="paused_reason",
            field=models.CharField(
                blank=True,
                choices=[
                    ("stopped", "The last turn was stopped."),
                    ("agent_unavailable", "The agent could not start."),
                    ("turn_failed", "The last turn failed."),
                    ("interrupted", "The last turn was interrupted by a restart."),
                    ("over_limit", "The task used more memory, processes or disk than it may."),
                    ("turn_too_long", "The last turn ran longer than the workspace allows."),
                    ("over_budget", "The workspace has spent its budget for 24 hours."),
                ],
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="turn",
            name="cancel",
            field=models.CharField(
                blank=True,
                choices=[
                    ("stop", "Stop"),
                    ("send_now", "Send Now"),
                    ("too_long", "Too Long"),
                    ("over_limit", "Over Limit"),
                ],
                max_length=10,
            ),
        ),
    ]
