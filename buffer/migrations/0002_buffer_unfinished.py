from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("blobs", "0001_initial"),
        ("buffer", "0001_initial"),
        ("memobase", "0001_initial"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="bufferzone",
            name="buffer_not_done",
        ),
        migrations.AddIndex(
            model_name="bufferzone",
            index=models.Index(
                condition=models.Q(("status", "done"), _negated=True),
                fields=["status", "user", "namespace"],
                name="buffer_unfinished",
            ),
        ),
    ]
