from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_workflow", "0002_merge"),
    ]

    operations = [
        migrations.AddField(
            model_name="worktree",
            name="sandboxed",
            field=models.BooleanField(default=False),
        ),
    ]
