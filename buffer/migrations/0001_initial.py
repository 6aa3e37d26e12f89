import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("blobs", "0001_initial"),
        ("memobase", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="BufferZone",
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
                ("seq", models.BigIntegerField(help_text="Its place in the order of the user's writes.")),
                ("token_size", models.IntegerField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("idle", "Idle"),
                            ("processing", "Processing"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                        ],
                        default="idle",
                        max_length=16,
                    ),
                ),
                (
                    "batch_limit",
                    models.IntegerField(blank=True, help_text="Halves with each failed batch that held it.", null=True),
                ),
                ("attempts", models.IntegerField(default=0, help_text="Failures while it was alone in its batch.")),
                ("error", models.TextField(blank=True)),
                (
                    "reply",
                    models.TextField(blank=True, help_text="What the model answered in the last failed attempt."),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "blob",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="buffer_entry", to="blobs.generalblob"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="buffer",
                        to="memobase.enduser",
                    ),
                ),
            ],
            options={
                "verbose_name": "buffer entry",
                "verbose_name_plural": "buffer entries",
                "indexes": [
                    models.Index(fields=["user", "status", "namespace", "seq"], name="buffer_queue"),
                    models.Index(
                        condition=models.Q(("status", "done"), _negated=True),
                        fields=["status", "created_at"],
                        name="buffer_not_done",
                    ),
                    models.Index(fields=["created_at"], name="buffer_by_age"),
                ],
            },
        ),
        migrations.CreateModel(
            name="ImportedMessage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("mark", models.UUIDField(help_text="A hash of the namespace and the message's fingerprint.")),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="imported_messages",
                        to="memobase.enduser",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("user", "mark"), name="message_imported_once")],
            },
        ),
    ]
