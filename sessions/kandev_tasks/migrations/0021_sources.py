from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_tasks", "0020_drop_merge_due"),
    ]

    operations = [
        migrations.AddField(
            model_name="task",
            name="continued_branch",
            field=models.CharField(blank=True, max_length=200),
        ),
        migrations.AddField(
            model_name="task",
            name="continued_remote",
            field=models.CharField(blank=True, max_length=200),
        ),
        migrations.AddField(
            model_name="task",
            name="held_for",
            field=models.CharField(
                blank=True,
                choices=[
                    ("closed", "Its issue was closed."),
                    ("unlabelled", "Its issue has lost the label."),
                    ("edited", "Its issue may have been edited after it was labelled. Read it, then label it again."),
                ],
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="holds_source",
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name="task",
            name="source",
            field=models.CharField(blank=True, max_length=600),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("archived_at", None), ("holds_source", True), models.Q(("source", ""), _negated=True)
                ),
                fields=("workspace", "source"),
                name="one_open_task_per_source",
            ),
        ),
    ]
