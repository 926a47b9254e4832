from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_routing", "0003_where_titles_are"),
    ]

    operations = [
        migrations.AddField(
            model_name="holdings",
            name="asked_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="mediarequest",
            name="looked_up_at",
            field=models.DateTimeField(blank=True, editable=False, null=True),
        ),
        migrations.AddField(
            model_name="mediarequest",
            name="looked_up_id",
            field=models.PositiveBigIntegerField(blank=True, editable=False, null=True),
        ),
    ]
