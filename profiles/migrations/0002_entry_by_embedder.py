from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("blobs", "0001_initial"),
        ("memobase", "0001_initial"),
        ("profiles", "0001_initial"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="indexentry",
            index=models.Index(
                models.F("embedder"),
                models.Func("vector", function="vector_dims", output_field=models.IntegerField()),
                name="entry_by_embedder",
            ),
        ),
    ]
