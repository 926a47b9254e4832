from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_worktrees", "0004_base_files"),
    ]

    operations = [
        migrations.AddField(
            model_name="diffstatus",
            name="edited_at",
            field=models.DateTimeField(db_index=True, null=True),
        ),
        migrations.AddField(
            model_name="diffstatus",
            name="paths",
            field=models.JSONField(null=True),
        ),
    ]
