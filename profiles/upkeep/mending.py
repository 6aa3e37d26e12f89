"""The consistency check. Writes keep all this right by themselves: it is for restores, imports and edits by hand."""

from collections.abc import Iterator
from typing import Any
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q, QuerySet, TextField
from django.db.models.functions import Coalesce, Substr

from blobs.models import Message
from memobase import jobs, sql
from memobase.changes import Write
from memobase.conf import config
from memobase.embeddings import get_embedder
from memobase.embeddings.local import LocalEmbedder
from memobase.upkeep import BATCH, Chore, UserChore, Wake
from profiles import store
from profiles.layers import material, pace, scheduling
from profiles.models import IndexEntry, Kind, Memory, Source, State
from profiles.recall import indexing
from profiles.recall.indexing import EMBED_JOB
from profiles.withdrawal import hiding

_VISIBLE = r"[^\s\u0085\u00a0\u2007\u202f\u001c-\u001f]"


class MissingVectors(UserChore):
    def found(self) -> Iterator[tuple[int, Any]]:
        """Text in a script that the local model cannot read has no vector on purpose."""
        embedder = get_embedder()
        text = Coalesce("message__text", "past__content", "memory__content", output_field=TextField())
        passage = Substr(text, F("start") + 1, F("end") - F("start"))
        for user_id, pk, words in self.rows().order_by("user").values_list("user", "pk", passage).iterator(BATCH):
            if not isinstance(embedder, LocalEmbedder) or embedder.transformer.reads(words):
                yield user_id, pk


def _without_vector() -> QuerySet[IndexEntry]:
    embedder = get_embedder()
    tried = IndexEntry.objects.filter(embedder=embedder.name) if embedder else IndexEntry.objects.none()
    return tried.filter(vector__isnull=True)


def _embed_again(write: Write, ids: list[int]) -> None:
    IndexEntry.objects.filter(pk__in=ids).update(embedder="")
    jobs.schedule(EMBED_JOB, write.user.pk)


def _unindexed_memories() -> QuerySet[Memory]:
    indexed = Exists(IndexEntry.objects.filter(memory=OuterRef("pk"), past=None))
    searchable = Memory.objects.filter(~indexed, private=False, content__regex=_VISIBLE)
    return searchable.exclude(kind=Kind.SUMMARY).exclude(state=State.HIDDEN)


def _index_memories(write: Write, ids: list[UUID]) -> None:
    for memory in Memory.objects.filter(pk__in=ids):
        indexing.index_memory(write, memory)


def _unindexed_messages() -> QuerySet[Message]:
    return Message.objects.filter(~Exists(IndexEntry.objects.filter(message=OuterRef("pk"))), text__regex=_VISIBLE)


def _index_messages(write: Write, ids: list[UUID]) -> None:
    messages = Message.objects.filter(pk__in=ids).order_by("seq")
    entries = [entry for message in messages for entry in indexing.message_entries(message, write.user)]
    indexing.stamp(write, entries)
    sql.insert(entries)


def _stray_entries() -> QuerySet[IndexEntry]:
    unsearchable = Memory.objects.filter(Q(private=True) | Q(state=State.HIDDEN) | Q(kind=Kind.SUMMARY))
    return IndexEntry.objects.filter(Q(memory__in=unsearchable) | Q(message__in=Message.objects.filter(text="")))


def _baseless() -> QuerySet[Memory]:
    """Only the upper layers need a source: a memory may have been written directly, or have outlived its text."""
    unsourced = Memory.objects.filter(~Exists(Source.objects.filter(memory=OuterRef("pk"))))
    return unsourced.filter(material.in_models_words(), kind__in=hiding.UPPER_KINDS)


def _remove(write: Write, ids: list[UUID]) -> None:
    hiding.detach(write, ids)
    store.remove(write, list(Memory.objects.filter(pk__in=ids)))


def _awaiting(layer: pace.Pace) -> QuerySet[Memory]:
    memories = Memory.objects.all()
    if not config.has_llm:
        return memories.none()
    return layer.unread(memories) | memories.filter(kind=layer.kind, state=State.HIDDEN)


CHORES: list[Chore] = [
    UserChore("Memories indexed", _unindexed_memories, _index_memories),
    UserChore("Messages indexed", _unindexed_messages, _index_messages),
    UserChore(
        "Stray index entries removed",
        _stray_entries,
        lambda write, ids: indexing.unindex(write, IndexEntry.objects.filter(pk__in=ids)),
    ),
    MissingVectors("Missing vectors queued", _without_vector, _embed_again),
    UserChore("Scenes and personas with no source removed", _baseless, _remove),
    Wake("Embedding resumed", EMBED_JOB, lambda: IndexEntry.objects.filter(embedder=""), is_by_namespace=False),
    Wake(
        "Rebuilds resumed",
        hiding.REBUILD_JOB,
        lambda: Memory.objects.filter(state=State.HIDDEN).exclude(kind__in=hiding.UPPER_KINDS),
    ),
    Wake("Scenes resumed", scheduling.SCENES, lambda: _awaiting(pace.SCENES)),
    Wake("Personas resumed", scheduling.PERSONA, lambda: _awaiting(pace.PERSONA), follows=scheduling.SCENES),
]
