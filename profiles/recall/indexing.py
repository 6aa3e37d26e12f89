"""Keeping the index in step with messages and memories, inside the write that changes them."""

from collections.abc import Iterable
from datetime import date
from typing import Any

from django.db.models import QuerySet

from blobs.models import Message
from memobase import jobs, sql
from memobase.changes import Write
from memobase.models import EndUser
from profiles.models import IndexEntry, Kind, Memory, MemoryVersion, State
from profiles.recall.passages import spans
from profiles.recall.traits import days_spoken_of, traits_of
from profiles.recall.words import pack

EMBED_JOB = "embed"
# Long enough for a burst of writes to be embedded together.
EMBED_DELAY_SECONDS = 0.2


def message_entries(message: Message, user: EndUser) -> list[IndexEntry]:
    """Unsaved entries, which can be made before the user's lock is taken."""
    return _entries(message.text, message.local_time(user).date(), message_id=message.pk)


def stamp(write: Write, entries: Iterable[IndexEntry]) -> None:
    """Make unsaved entries part of this write, and have them embedded after it."""
    for entry in entries:
        entry.user_id, entry.revision = write.user.pk, write.revision
    jobs.schedule(EMBED_JOB, write.user.pk, delay=EMBED_DELAY_SECONDS)


def index_memory(write: Write, memory: Memory, past: MemoryVersion | None = None) -> None:
    """Index a memory's current words, or those of a version that is no longer true."""
    if entries := memory_entries(memory, write.user, past):
        stamp(write, entries)
        sql.insert(entries)


def memory_entries(memory: Memory, user: EndUser, past: MemoryVersion | None = None) -> list[IndexEntry]:
    if memory.private or memory.kind == Kind.SUMMARY or memory.state == State.HIDDEN:
        return []
    text = (past or memory).content
    said_on = (past.valid_from if past else memory.said_at).astimezone(user.zone).date()
    slot = f"{memory.topic} {memory.sub_topic}".replace("_", " ")
    unnamed = [] if past else [entity for entity in memory.entities if entity not in text]
    return _entries(text, said_on, pack(" ".join([slot, memory.key, *unnamed])), memory_id=memory.pk, past=past)


def touch(write: Write, entries: QuerySet[IndexEntry]) -> None:
    """Have every process read these entries again, because something that ranks or filters them changed."""
    entries.update(revision=write.revision)


def unindex(write: Write, entries: QuerySet[IndexEntry]) -> None:
    if entries.delete()[0]:
        write.removed_entries = True


def _entries(text: str, said_on: date, labels: bytes = b"", **owner: Any) -> list[IndexEntry]:
    entries = []
    for start, end in spans(text):
        passage = text[start:end]
        entry = IndexEntry(start=start, end=end, terms=pack(passage) + labels, traits=traits_of(passage), **owner)
        entry.about_from, entry.about_until = days_spoken_of(passage, said_on)
        entries.append(entry)
    return entries
