from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_forges", "0006_several_pull_requests"),
    ]

    operations = [
        migrations.AddField(
            model_name="forge",
            name="watch_detail_parts",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="pullrequest",
            name="loop_problem_parts",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="pullrequest",
            name="problem_parts",
            field=models.JSONField(null=True),
        ),
    ]
