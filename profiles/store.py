"""The only code that writes memories, so a change, its history, its index entries and its log line go together.

Callers hold an open write and have applied the access rule.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Min
from django.utils.timezone import now

from memobase import sql
from memobase.access import audience_of
from memobase.changes import Write
from memobase.models import Action
from profiles.layers import scheduling
from profiles.models import IndexEntry, Kind, Memory, MemoryVersion, Source
from profiles.recall import indexing

# The author of what a model wrote.
MODEL = "model"
FACT_KINDS = (Kind.NOTE, Kind.PROFILE)


def _version_of(memory: Memory, author: str, reason: str) -> MemoryVersion:
    return MemoryVersion(
        memory_id=memory.pk,
        version=memory.version,
        content=memory.content,
        namespace=memory.namespace,
        audience=_audience(memory),
        author=author,
        reason=reason,
        valid_from=memory.valid_from,
    )


def _log(write: Write, action: Action, memory: Memory, **details: Any) -> None:
    write.log(action, memory.layer, memory.pk, memory.namespace, memory.audience, version=memory.version, **details)


def _audience(memory: Memory) -> list[str]:
    return audience_of(client=memory.client, private=memory.private, visible_to=memory.visible_to)


def _indexed_as(memory: Memory) -> tuple[object, ...]:
    return memory.content, memory.topic, memory.sub_topic, memory.private, list(memory.entities)


def add(write: Write, memory: Memory, *, author: str, reason: str = "created") -> Memory:
    memory.user, memory.audience = write.user, _audience(memory)
    sql.insert([memory, _version_of(memory, author, reason)])
    indexing.index_memory(write, memory)
    _log(write, Action.CREATE, memory)
    scheduling.note_change(write, memory, by_model=author == MODEL)
    return memory


def revise(
    write: Write, memory: Memory, *, author: str, reason: str, supersedes_at: datetime | None = None, **fields: Any
) -> Memory:
    """Save the next version. With `supersedes_at`, the old words were true until then, and `as_of` finds them."""
    walls, indexed_as = (memory.namespace, memory.audience), _indexed_as(memory)
    entries = IndexEntry.objects.filter(memory=memory)
    if supersedes_at and memory.kind in FACT_KINDS:
        last = memory.history.filter(version=memory.version)
        last.update(valid_to=supersedes_at)
        if past := last.first():
            entries.filter(past=None).update(past=past)
        fields["valid_from"], indexed_as = supersedes_at, ()

    for name, value in {"version": memory.version + 1, "updated_at": now(), **fields}.items():
        setattr(memory, name, value)
    memory.audience = _audience(memory)
    memory.save(force_update=True)
    sql.insert([_version_of(memory, author, reason)])

    moved = walls != (memory.namespace, memory.audience)
    if moved:
        # Earlier words were written for the old audience.
        indexing.unindex(write, entries.exclude(past=None))
    if indexed_as != _indexed_as(memory):
        indexing.unindex(write, entries.filter(past=None))
        indexing.index_memory(write, memory)
    indexing.touch(write, entries)
    previous = {"previous_namespace": walls[0], "previous_audience": walls[1]} if moved else {}
    _log(write, Action.UPDATE, memory, **previous)
    scheduling.note_change(write, memory, by_model=author == MODEL)
    return memory


def reweigh(write: Write, memory: Memory, **fields: Any) -> None:
    """Change what only ranks or schedules a memory. Its version stays, so nobody's edit becomes stale."""
    for name, value in fields.items():
        setattr(memory, name, value)
    memory.save(update_fields=list(fields))
    indexing.touch(write, IndexEntry.objects.filter(memory=memory))


_ARCHIVE = """
    WITH archived AS (
        UPDATE profiles_memory SET state = 'archived', version = version + 1, updated_at = %(now)s
        WHERE id = ANY(%(ids)s) RETURNING *
    ), history AS (
        INSERT INTO profiles_memoryversion
            (memory_id, version, content, namespace, audience, author, reason, valid_from, created_at)
        SELECT id, version, content, namespace, audience, 'upkeep', 'expired', valid_from, updated_at FROM archived
    )
    SELECT id, kind, namespace, audience, version FROM archived
"""


def archive_expired(write: Write, ids: list[UUID]) -> None:
    """What `revise` would do to each, in one statement, because upkeep may have a million."""
    for pk, kind, namespace, audience, version in sql.run(_ARCHIVE, {"ids": ids, "now": now()}):
        write.log(Action.UPDATE, Memory.layer_of(kind), pk, namespace, audience, version=version)
    indexing.touch(write, IndexEntry.objects.filter(memory__in=ids))


def keep_as_history(
    write: Write, memory: Memory, content: str, *, author: str, said_at: datetime, was_true: bool = False
) -> None:
    """Keep words that lost to later ones. If they `was_true`, `as_of` finds them until the next thing was said."""
    late = _version_of(memory, author, "late")
    late.version, late.content, late.valid_from, late.valid_to = None, content, said_at, said_at
    if not was_true or said_at >= memory.valid_from:
        late.save()
        return
    later = memory.history.filter(valid_from__gt=said_at)
    late.valid_to = later.aggregate(first=Min("valid_from", default=memory.valid_from))["first"]
    memory.history.filter(valid_from__lte=said_at, valid_to__gt=said_at).update(valid_to=said_at)
    late.save()
    indexing.index_memory(write, memory, late)
    indexing.touch(write, IndexEntry.objects.filter(memory=memory))


_CITE = """
    INSERT INTO profiles_source AS source (memory_id, message_id, parent_id, worded)
    SELECT %s, message_id, parent_id, %s FROM unnest(%s::uuid[], %s::uuid[]) AS cited (message_id, parent_id)
    ON CONFLICT (memory_id, message_id, parent_id) DO UPDATE SET worded = source.worded OR excluded.worded
"""


def cite(memory: Memory, *, messages: Iterable[UUID] = (), parents: Iterable[UUID] = (), worded: bool = True) -> None:
    cited = [*((message, None) for message in set(messages)), *((None, parent) for parent in set(parents))]
    if cited:
        sql.run(_CITE, [memory.pk, worded, [pair[0] for pair in cited], [pair[1] for pair in cited]])


def absorb(write: Write, survivor: Memory, others: Sequence[Memory]) -> None:
    """Remove memories whose words now stand in `survivor`, which inherits their history and provenance."""
    for source in Source.objects.filter(memory__in=others, message__isnull=False):
        cite(survivor, messages=filter(None, [source.message_id]), worded=source.worded)
    for source in Source.objects.filter(parent__in=others).select_related("memory"):
        cite(source.memory, parents=[survivor.pk], worded=source.worded)
    MemoryVersion.objects.filter(memory__in=others).update(memory=survivor, version=None, reason="merged")
    IndexEntry.objects.filter(memory__in=others).exclude(past=None).update(memory=survivor, revision=write.revision)
    remove(write, others)


def remove(write: Write, memories: Sequence[Memory]) -> None:
    """Delete these rows alone. `profiles.forgetting` also deals with what was derived from them."""
    for memory in memories:
        _log(write, Action.DELETE, memory)
    indexing.unindex(write, IndexEntry.objects.filter(memory__in=memories))
    Memory.objects.filter(pk__in=[memory.pk for memory in memories]).delete()
