from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_queue", "0009_coded_notices"),
    ]

    operations = [
        migrations.AddField(
            model_name="deletedcost",
            name="tokens",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="queuestate",
            name="cost_currency",
            field=models.CharField(blank=True, max_length=10),
        ),
        migrations.AddField(
            model_name="turn",
            name="tokens",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AlterField(
            model_name="deletedcost",
            name="cost",
            field=models.FloatField(null=True),
        ),
    ]
