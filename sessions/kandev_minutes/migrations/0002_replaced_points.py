from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_minutes", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="item",
            name="replaces",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AlterField(
            model_name="minutes",
            name="cause",
            field=models.CharField(
                blank=True,
                choices=[
                    ("unreachable", "The endpoint cannot be reached. An admin can check its address in Settings."),
                    ("slow", "The endpoint took too long to answer."),
                    ("key", "The endpoint refused the key. An admin can enter it again in Settings."),
                    ("not_found", "The endpoint knows no such address or model. An admin can check both in Settings."),
                    ("busy", "The endpoint is busy, or its quota is used up. Try again later."),
                    ("refused", "The endpoint answered with an error. Its own log has the cause."),
                    ("context", "The model's context is too small. An admin can give its real size in Settings."),
                    ("malformed", "The model did not answer in the form that was asked for. A larger one may."),
                    ("empty", "The model noted nothing at all. Try again, or with a larger one."),
                    ("moved", "The endpoint was changed meanwhile, and the words were not sent to the new one."),
                    ("crash", "The server kept stopping while it wrote them. Its log has the cause."),
                ],
                max_length=12,
            ),
        ),
    ]
