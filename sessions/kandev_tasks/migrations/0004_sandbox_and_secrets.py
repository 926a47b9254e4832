from django.db import migrations, models

from kandev.core.encrypted import EncryptedDict, encrypting


class Migration(migrations.Migration):
    dependencies = [("kandev_tasks", "0003_hand_over")]

    operations = [
        *encrypting(
            "kandev_tasks_agentprofile",
            "env",
            migrations.AlterField(
                "agentprofile", "env", EncryptedDict(blank=True, default=dict, verbose_name="environment")
            ),
        ),
        migrations.AddField("agentprofile", "shares", models.JSONField(blank=True, default=list)),
        migrations.AddField("workspace", "sandbox", models.BooleanField(default=False)),
        migrations.AddField("workspace", "shares", models.JSONField(blank=True, default=list)),
    ]
