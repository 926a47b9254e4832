import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0002_translated_names"),
        ("kandev_tasks", "0005_unattended"),
    ]

    operations = [
        migrations.AddField(
            model_name="token",
            name="expires_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="token",
            name="last_used_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="token",
            name="scope",
            field=models.CharField(
                blank=True,
                choices=[
                    ("", "Do all that you can"),
                    ("read", "Read only"),
                    ("send", "Send prompts in one workspace"),
                    ("record", "Upload recordings"),
                    ("routing", "Route media requests"),
                ],
                max_length=20,
            ),
        ),
        migrations.AddField(
            model_name="token",
            name="workspace",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="kandev_tasks.workspace",
            ),
        ),
    ]
