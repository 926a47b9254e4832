from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("kandev_sessions", "0005_session_role")]

    operations = [migrations.AddField("message", "text_parts", models.JSONField(blank=True, null=True))]
