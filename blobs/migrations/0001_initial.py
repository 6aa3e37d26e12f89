import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("memobase", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="GeneralBlob",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("namespace", models.TextField()),
                (
                    "blob_type",
                    models.CharField(
                        choices=[
                            ("chat", "Chat"),
                            ("summary", "Summary"),
                            ("doc", "Doc"),
                            ("code", "Code"),
                            ("transcript", "Transcript"),
                        ],
                        default="chat",
                        max_length=16,
                    ),
                ),
                ("client", models.TextField(blank=True)),
                ("session", models.TextField(blank=True)),
                (
                    "data",
                    models.JSONField(blank=True, help_text="Empty once the raw text has been dropped.", null=True),
                ),
                ("meta", models.JSONField(blank=True, null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="blobs",
                        to="memobase.enduser",
                    ),
                ),
            ],
            options={
                "verbose_name": "blob",
            },
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("position", models.IntegerField(help_text="Its place in the blob's list, from 0.")),
                (
                    "seq",
                    models.BigIntegerField(help_text="The change that recorded it, which orders a user's messages."),
                ),
                ("namespace", models.TextField()),
                ("session", models.TextField(blank=True)),
                ("role", models.TextField()),
                ("speaker", models.TextField()),
                ("text", models.TextField(blank=True)),
                ("tokens", models.IntegerField(default=0)),
                ("at", models.DateTimeField()),
                (
                    "utc_offset",
                    models.IntegerField(blank=True, help_text="Seconds, when the client gave a local time.", null=True),
                ),
                (
                    "muted",
                    models.BooleanField(
                        default=False, help_text="A memory of it was withdrawn, so no model reads it again."
                    ),
                ),
                (
                    "dated",
                    models.TextField(blank=True, help_text="The time in the client's own words: v1's `created_at`."),
                ),
                (
                    "blob",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="messages", to="blobs.generalblob"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="messages",
                        to="memobase.enduser",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="generalblob",
            index=models.Index(fields=["user", "created_at"], name="blob_by_user"),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(fields=["user", "seq"], name="message_by_user"),
        ),
    ]
