from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_minutes", "0002_replaced_points"),
    ]

    operations = [
        migrations.AddField(
            model_name="item",
            name="original",
            field=models.TextField(blank=True, default=""),
        ),
    ]
