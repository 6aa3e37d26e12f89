import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import sync.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("memobase", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Webhook",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("url", models.TextField(verbose_name="URL")),
                ("secret", models.CharField(default=sync.models.new_signing_secret, editable=False, max_length=64)),
                ("enabled", models.BooleanField(default=True)),
                ("cursor", models.TextField(editable=False, help_text="Changes up to here have their deliveries.")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="webhooks", to="memobase.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "message_id",
                    models.UUIDField(default=uuid.uuid4, help_text="The `webhook-id` header of every attempt."),
                ),
                ("type", models.CharField(max_length=32)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("delivered", "Delivered"),
                            ("failed", "Failed"),
                            ("dropped", "Dropped"),
                        ],
                        default="pending",
                        max_length=16,
                    ),
                ),
                ("attempts", models.IntegerField(default=0)),
                (
                    "outcome",
                    models.TextField(blank=True, help_text="The last attempt's HTTP status, or why it got none."),
                ),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "change",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="memobase.change",
                    ),
                ),
                (
                    "webhook",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="sync.webhook",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
                "indexes": [
                    models.Index(fields=["webhook", "updated_at"], name="delivery_log"),
                    models.Index(
                        condition=models.Q(("status", "pending")), fields=["webhook", "id"], name="delivery_queue"
                    ),
                ],
            },
        ),
    ]
