import uuid

import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.comparison
import django.utils.timezone
from django.db import migrations, models
from pgvector.django import VectorExtension

import memobase.models.tenancy


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        VectorExtension(),
        migrations.CreateModel(
            name="EndUser",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("external_id", models.CharField(max_length=256)),
                ("data", models.JSONField(blank=True, null=True)),
                ("timezone", models.CharField(blank=True, max_length=64)),
                ("seq", models.BigIntegerField(default=0, help_text="The number of the latest change.")),
                (
                    "pruned_seq",
                    models.BigIntegerField(default=0, help_text="Changes up to this one have left the log."),
                ),
                (
                    "revision",
                    models.BigIntegerField(default=0, help_text="Rises with every write, so that caches can catch up."),
                ),
                (
                    "removal_revision",
                    models.BigIntegerField(default=0, help_text="The last revision that removed index entries."),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("deleted_at", models.DateTimeField(blank=True, null=True)),
            ],
            options={
                "verbose_name": "user",
            },
        ),
        migrations.CreateModel(
            name="Project",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("suspended", models.BooleanField(default=False)),
                ("profile_config", models.TextField(blank=True, help_text="YAML: topics, event tags and language.")),
                (
                    "masked_kinds",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=16),
                        blank=True,
                        default=memobase.models.tenancy.every_masking_kind,
                        size=None,
                    ),
                ),
                ("mask_before_storage", models.BooleanField(default=False)),
                (
                    "monthly_token_quota",
                    models.BigIntegerField(blank=True, help_text="Empty means the plan's.", null=True),
                ),
                (
                    "plan",
                    models.CharField(
                        choices=[("active", "Active"), ("pro", "Pro"), ("ultra", "Ultra")],
                        default="active",
                        help_text="Picks one of the USAGE_TOKEN_LIMIT settings.",
                        max_length=16,
                    ),
                ),
                ("timezone", models.CharField(blank=True, max_length=64)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("name", models.CharField(max_length=300, primary_key=True, serialize=False)),
                ("seen_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Credential",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "name",
                    models.CharField(help_text="What a key is for, or the client that holds a token.", max_length=256),
                ),
                ("secret_hash", models.CharField(max_length=64, unique=True)),
                (
                    "namespaces",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None
                    ),
                ),
                (
                    "groups",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None
                    ),
                ),
                ("read_only", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField(blank=True, null=True)),
                ("revoked_at", models.DateTimeField(blank=True, null=True)),
                ("last_used_at", models.DateTimeField(blank=True, null=True)),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tokens",
                        to="memobase.enduser",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="credentials", to="memobase.project"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="enduser",
            name="project",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="users", to="memobase.project"
            ),
        ),
        migrations.CreateModel(
            name="Change",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("seq", models.BigIntegerField()),
                (
                    "action",
                    models.CharField(
                        choices=[("create", "Create"), ("update", "Update"), ("delete", "Delete")], max_length=8
                    ),
                ),
                (
                    "layer",
                    models.CharField(
                        choices=[
                            ("message", "Message"),
                            ("memory", "Memory"),
                            ("scene", "Scene"),
                            ("persona", "Persona"),
                            ("event", "Event"),
                            ("user", "User"),
                        ],
                        max_length=8,
                    ),
                ),
                ("item_id", models.UUIDField(blank=True, null=True)),
                ("version", models.IntegerField(default=1)),
                ("namespace", models.TextField()),
                (
                    "audience",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None
                    ),
                ),
                ("previous_namespace", models.TextField(blank=True)),
                (
                    "previous_audience",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None
                    ),
                ),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "transaction_id",
                    models.BigIntegerField(
                        db_default=models.Func(
                            output_field=models.BigIntegerField(), template="pg_current_xact_id()::text::bigint"
                        )
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="changes",
                        to="memobase.enduser",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="memobase.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("shard", models.SmallIntegerField(default=0)),
                ("inserts", models.BigIntegerField(default=0)),
                ("refused_inserts", models.BigIntegerField(db_default=0)),
                ("flushes", models.BigIntegerField(db_default=0)),
                ("calls", models.BigIntegerField(default=0)),
                ("input_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="usage",
                        to="memobase.project",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "usage",
            },
        ),
        migrations.CreateModel(
            name="IdempotencyKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key_hash", models.CharField(max_length=64)),
                ("request_hash", models.CharField(max_length=64)),
                ("status", models.SmallIntegerField()),
                ("ids", models.JSONField(blank=True, null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "credential",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="memobase.credential"),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="memobase.enduser"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("user", "credential", "key_hash"), name="idempotency_key_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=16)),
                ("namespace", models.TextField(blank=True)),
                ("due_at", models.DateTimeField(blank=True, null=True)),
                ("claim", models.UUIDField(blank=True, null=True)),
                (
                    "held_until",
                    models.DateTimeField(blank=True, help_text="The end of the lease, or of the backoff.", null=True),
                ),
                (
                    "ready_at",
                    models.GeneratedField(
                        db_persist=True,
                        expression=models.Case(
                            models.When(claim__isnull=False, then=models.F("held_until")),
                            models.When(
                                due_at__isnull=False,
                                then=django.db.models.functions.comparison.Greatest("due_at", "held_until"),
                            ),
                        ),
                        output_field=models.DateTimeField(null=True),
                    ),
                ),
                ("failures", models.IntegerField(default=0)),
                ("error", models.TextField(blank=True)),
                ("finished_at", models.DateTimeField(blank=True, null=True)),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="jobs",
                        to="memobase.enduser",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("ready_at__isnull", False)), fields=["kind", "ready_at"], name="job_ready"
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("user", "kind", "namespace"), name="job_once", nulls_distinct=False)
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="enduser",
            constraint=models.UniqueConstraint(fields=("project", "external_id"), name="user_id_unique_in_project"),
        ),
        migrations.AddConstraint(
            model_name="credential",
            constraint=models.CheckConstraint(
                condition=models.Q(("user", None), models.Q(("name", ""), _negated=True), _connector="OR"),
                name="client_token_names_its_client",
            ),
        ),
        migrations.AddIndex(
            model_name="change",
            index=models.Index(fields=["project", "transaction_id", "id"], name="change_project_feed"),
        ),
        migrations.AddConstraint(
            model_name="change",
            constraint=models.UniqueConstraint(fields=("user", "seq"), name="change_seq_unique_per_user"),
        ),
        migrations.AddConstraint(
            model_name="usage",
            constraint=models.UniqueConstraint(fields=("project", "day", "shard"), name="usage_one_row_per_shard"),
        ),
    ]
