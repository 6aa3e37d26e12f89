"""Keeping the index in step with messages and memories, inside the write that changes them."""

from collections.abc import Iterable
from typing import Any

from django.db.models import QuerySet

from blobs.models import Message
from memobase import jobs, sql
from memobase.changes import Write
from profiles.models import IndexEntry, Kind, Memory, MemoryVersion, State
from profiles.recall.passages import spans
from profiles.recall.words import pack

# Long enough for a burst of writes to be embedded together.
EMBED_DELAY_SECONDS = 0.2


def entries_for(text: str, **owner: Any) -> list[IndexEntry]:
    """Unsaved entries, which can be made before the user's lock is taken."""
    return [IndexEntry(start=start, end=end, terms=pack(text[start:end]), **owner) for start, end in spans(text)]


def message_entries(message: Message) -> list[IndexEntry]:
    return entries_for(message.text, message_id=message.pk)


def stamp(write: Write, entries: Iterable[IndexEntry]) -> None:
    """Make unsaved entries part of this write, and have them embedded after it."""
    for entry in entries:
        entry.user_id, entry.revision = write.user.pk, write.revision
    jobs.schedule("embed", write.user.pk, delay=EMBED_DELAY_SECONDS)


def index_memory(write: Write, memory: Memory, past: MemoryVersion | None = None) -> None:
    """Index a memory's current words, or those of a version that is no longer true."""
    if memory.private or memory.kind == Kind.SUMMARY or memory.state == State.HIDDEN:
        return
    text = (past or memory).content
    slot = f"{memory.topic} {memory.sub_topic}".replace("_", " ")
    entries = entries_for(text, memory_id=memory.pk, past=past)
    for entry in entries:
        entry.terms = bytes(entry.terms) + pack(f"{slot} {memory.key}")
    stamp(write, entries)
    sql.insert(entries)


def touch(write: Write, entries: QuerySet[IndexEntry]) -> None:
    """Have every process read these entries again, because something that ranks or filters them changed."""
    entries.update(revision=write.revision)


def unindex(write: Write, entries: QuerySet[IndexEntry]) -> None:
    if entries.delete()[0]:
        write.removed_entries = True
