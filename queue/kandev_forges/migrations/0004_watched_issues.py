import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_forges", "0003_feedback"),
        ("kandev_tasks", "0021_sources"),
    ]

    operations = [
        migrations.AddField(
            model_name="forge",
            name="is_watch_denied",
            field=models.BooleanField(default=False),
        ),
        migrations.CreateModel(
            name="WatchedIssue",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("address", models.CharField(max_length=600)),
                ("number", models.PositiveBigIntegerField()),
                ("label", models.CharField(max_length=100)),
                ("labelling", models.CharField(blank=True, max_length=64)),
                ("seen", models.CharField(blank=True, max_length=100)),
                ("is_listed", models.BooleanField(default=True)),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="kandev_tasks.workspace"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("workspace", "address"), name="one_row_per_issue")],
            },
        ),
    ]
