import uuid

import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
import django.utils.timezone
import pgvector.django.halfvec
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("blobs", "0001_initial"),
        ("memobase", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Memory",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("namespace", models.TextField()),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("note", "Note"),
                            ("profile", "Profile"),
                            ("blackboard", "Blackboard"),
                            ("summary", "Summary"),
                            ("scene", "Scene"),
                            ("persona", "Persona"),
                        ],
                        default="note",
                        max_length=16,
                    ),
                ),
                (
                    "type",
                    models.CharField(
                        choices=[
                            ("preference", "Preference"),
                            ("fact", "Fact"),
                            ("decision", "Decision"),
                            ("entity", "Entity"),
                        ],
                        default="fact",
                        max_length=16,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("current", "Current"), ("archived", "Archived"), ("hidden", "Hidden")],
                        default="current",
                        max_length=16,
                    ),
                ),
                ("content", models.TextField(blank=True)),
                ("version", models.IntegerField(default=1)),
                ("importance", models.FloatField(default=0.5)),
                (
                    "entities",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None
                    ),
                ),
                (
                    "meta",
                    models.JSONField(blank=True, default=dict, help_text="For a profile row, v1's further attributes."),
                ),
                ("topic", models.TextField(blank=True)),
                ("sub_topic", models.TextField(blank=True)),
                (
                    "key",
                    models.TextField(
                        blank=True, help_text="A blackboard entry's name, or the session that a summary is of."
                    ),
                ),
                ("client", models.TextField(blank=True)),
                ("private", models.BooleanField(default=False)),
                (
                    "visible_to",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None
                    ),
                ),
                (
                    "audience",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        blank=True,
                        default=list,
                        help_text="The three fields above, as the access rule reads them.",
                        size=None,
                    ),
                ),
                (
                    "about",
                    models.DateField(blank=True, help_text="The day on which the thing itself happens.", null=True),
                ),
                (
                    "said_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now,
                        help_text="When it was last said or edited. Older words cannot undo it.",
                    ),
                ),
                ("valid_from", models.DateTimeField(default=django.utils.timezone.now)),
                ("valid_to", models.DateTimeField(blank=True, null=True)),
                ("expires_at", models.DateTimeField(blank=True, null=True)),
                (
                    "expiry_is_firm",
                    models.BooleanField(default=False, help_text="A passing state or a caller's TTL: never extended."),
                ),
                ("feedback", models.FloatField(default=0)),
                ("last_used_at", models.DateTimeField(blank=True, null=True)),
                (
                    "scene_read",
                    models.IntegerField(blank=True, help_text="The version that the scenes job last read.", null=True),
                ),
                ("persona_read", models.IntegerField(blank=True, help_text="The same for the persona.", null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memories",
                        to="memobase.enduser",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "memories",
            },
        ),
        migrations.CreateModel(
            name="MemoryVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "version",
                    models.IntegerField(
                        blank=True, help_text="Empty for words that came too late to be current.", null=True
                    ),
                ),
                ("content", models.TextField(blank=True)),
                ("namespace", models.TextField()),
                (
                    "audience",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None
                    ),
                ),
                ("author", models.TextField(blank=True)),
                ("reason", models.CharField(max_length=16)),
                ("valid_from", models.DateTimeField()),
                (
                    "valid_to",
                    models.DateTimeField(blank=True, help_text="Set once it has stopped being true.", null=True),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "memory",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="history", to="profiles.memory"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="UserEvent",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("namespace", models.TextField()),
                ("summary", models.TextField(blank=True)),
                ("tags", models.JSONField(blank=True, help_text="A list of {tag, value}.", null=True)),
                (
                    "profile_delta",
                    models.JSONField(
                        blank=True, default=list, help_text="A list of {id, action, topic, sub_topic, content}."
                    ),
                ),
                (
                    "distilled",
                    models.BooleanField(
                        default=True, help_text="Off when no model was set, and the summary is excerpts."
                    ),
                ),
                ("refused", models.IntegerField(default=0, help_text="Operations of the model that were not applied.")),
                ("reply", models.TextField(blank=True, help_text="What the model answered.")),
                (
                    "awaits_rebuild",
                    models.BooleanField(default=False, help_text="Its summary drew on something that was forgotten."),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="memobase.enduser",
                    ),
                ),
            ],
            options={
                "verbose_name": "event",
            },
        ),
        migrations.AddField(
            model_name="memory",
            name="event",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="memories",
                to="profiles.userevent",
            ),
        ),
        migrations.CreateModel(
            name="EventBlob",
            fields=[
                (
                    "blob",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="event_link",
                        serialize=False,
                        to="blobs.generalblob",
                    ),
                ),
                (
                    "event",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="blob_links", to="profiles.userevent"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Vote",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("search_id", models.UUIDField()),
                ("item_id", models.UUIDField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="votes",
                        to="memobase.enduser",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="IndexEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "revision",
                    models.BigIntegerField(help_text="The user's revision when this, or its item, last changed."),
                ),
                ("start", models.IntegerField()),
                ("end", models.IntegerField()),
                ("terms", models.BinaryField()),
                ("traits", models.SmallIntegerField(default=0, help_text="Flags, as in profiles/recall/traits.py.")),
                (
                    "about_from",
                    models.DateField(blank=True, help_text="The first of the days that the words speak of.", null=True),
                ),
                ("about_until", models.DateField(blank=True, help_text="The day after the last of them.", null=True)),
                ("feedback", models.FloatField(default=0, help_text="For a message. A memory keeps its own.")),
                ("vector", pgvector.django.halfvec.HalfVectorField(blank=True, null=True)),
                (
                    "embedder",
                    models.TextField(blank=True, help_text="What made the vector. Empty until it has been tried."),
                ),
                (
                    "message",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="index_entries",
                        to="blobs.message",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="index_entries",
                        to="memobase.enduser",
                    ),
                ),
                (
                    "memory",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="index_entries",
                        to="profiles.memory",
                    ),
                ),
                (
                    "past",
                    models.ForeignKey(
                        blank=True,
                        help_text="Set when these words are no longer true.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="profiles.memoryversion",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "index entries",
                "indexes": [
                    models.Index(fields=["user", "revision"], name="entry_by_revision"),
                    models.Index(condition=models.Q(("embedder", "")), fields=["user", "id"], name="entry_unembedded"),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("message", None), ("memory", None), _connector="XOR"),
                        name="entry_is_one_thing",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Source",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "worded",
                    models.BooleanField(default=True, help_text="Off when the source only confirmed what was known."),
                ),
                (
                    "memory",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="sources",
                        to="profiles.memory",
                    ),
                ),
                (
                    "message",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="yields",
                        to="blobs.message",
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="yields",
                        to="profiles.memory",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("memory", "message", "parent"), name="source_once", nulls_distinct=False
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("message", None), ("parent", None), _connector="XOR"),
                        name="source_is_one_thing",
                    ),
                ],
            },
        ),
        migrations.AddIndex(
            model_name="userevent",
            index=models.Index(fields=["user", "created_at"], name="event_by_user"),
        ),
        migrations.AddIndex(
            model_name="userevent",
            index=models.Index(condition=models.Q(("distilled", False)), fields=["user"], name="event_not_distilled"),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(fields=["user", "kind", "updated_at"], name="memory_by_kind"),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(fields=["user", "created_at"], name="memory_by_user"),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=django.contrib.postgres.indexes.HashIndex(fields=["content"], name="memory_by_content"),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(
                condition=models.Q(("expires_at__isnull", False), ("state", "current")),
                fields=["expires_at"],
                name="memory_expiring",
            ),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(
                condition=models.Q(
                    ("kind__in", ["note", "profile"]),
                    models.Q(("scene_read", None), ("scene_read__lt", models.F("version")), _connector="OR"),
                ),
                fields=["user", "updated_at"],
                name="memory_unread_by_scenes",
            ),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(
                condition=models.Q(
                    ("kind__in", ["note", "profile", "scene"]),
                    models.Q(("persona_read", None), ("persona_read__lt", models.F("version")), _connector="OR"),
                ),
                fields=["user", "updated_at"],
                name="memory_unread_by_persona",
            ),
        ),
        migrations.AddConstraint(
            model_name="memory",
            constraint=models.UniqueConstraint(
                condition=models.Q(("key", ""), _negated=True),
                fields=("user", "namespace", "kind", "key"),
                name="memory_key_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="memory",
            constraint=models.CheckConstraint(
                condition=models.Q(("importance__range", (0, 1))), name="memory_importance_in_range"
            ),
        ),
        migrations.AddConstraint(
            model_name="memory",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("private", False), ("visible_to", [])),
                    models.Q(("audience", []), _negated=True),
                    _connector="OR",
                ),
                name="memory_limit_has_audience",
            ),
        ),
        migrations.AddConstraint(
            model_name="vote",
            constraint=models.UniqueConstraint(fields=("user", "search_id", "item_id"), name="vote_once"),
        ),
    ]
