from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("kandev_runner", "0004_agents_offers")]

    operations = [
        migrations.RemoveField("agentcontext", "models_offered"),
        migrations.RemoveField("agentcontext", "has_plan_mode"),
    ]
