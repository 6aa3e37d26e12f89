"""A user's or a project's data as JSON Lines. `importing` reads them back."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar, cast

from django.db import connection, transaction
from django.db.models import Case, Max, OuterRef, Prefetch, Subquery, When
from django.utils.timezone import now

from blobs.models import GeneralBlob, Message
from blobs.reading import as_seen_by
from memobase import sql
from memobase.access import Access
from memobase.models import EndUser, Project
from memobase.users import existing
from profiles import reading
from profiles.models import Kind, MemoryVersion, Source
from profiles.provenance import visible_sources
from sync.transfer import records
from sync.transfer.records import Part

CHUNK = 200
# A blob may be as large as a request.
BLOB_CHUNK = 50

Shape = TypeVar("Shape", bound=Part)


def export_lines(access: Access, user: EndUser) -> Iterator[bytes]:
    """A client token gets what it may see, masked. A refusal is raised by this call, before any line is made."""
    access.require_user(existing(user))
    return _framed(_user_records(access, user))


def export_project_lines(project: Project) -> Iterator[bytes]:
    def everything() -> Iterator[Part]:
        yield _shaped(records.ProjectRecord, project)
        for user in project.users.filter(deleted_at=None).order_by("pk").iterator():
            yield from _user_records(Access(project), user)

    return _framed(everything())


def _framed(body: Iterable[Part]) -> Iterator[bytes]:
    is_outermost = not connection.in_atomic_block
    with transaction.atomic():
        if is_outermost:
            # One snapshot, or a flush that commits meanwhile would leave memories citing messages that the file lacks.
            sql.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        yield _line(records.Header(exported_at=now()))
        count = 0
        for record in body:
            count += 1
            yield _line(record)
        yield _line(records.End(records=count))


def _line(record: Part) -> bytes:
    return record.model_dump_json(warnings=False).encode() + b"\n"


def _shaped(shape: type[Shape], row: object, **others: Any) -> Shape:
    """What is stored is written as it is, so that no row can keep a user from their export."""
    names = shape.model_fields.keys() - others.keys() - {"record"}
    return cast(Shape, shape.model_construct(**{name: getattr(row, name) for name in names}, **others))


def _user_records(access: Access, user: EndUser) -> Iterator[Part]:
    """Each record comes after those that it names."""
    yield _shaped(records.UserRecord, user, data=user.data if access.is_project_key else None)
    yield from _blobs(access, user)
    events = reading.events(access, user).prefetch_related("blob_links").order_by("created_at", "pk")
    for event in events.iterator(CHUNK):
        reply = event.reply if access.is_project_key else ""
        yield _shaped(records.EventRecord, event, reply=reply, blob_ids=sorted(event.blob_ids))
    yield from _memories(access, user)
    if access.is_project_key and access.only is None:
        for mark in user.imported_messages.order_by("mark").iterator():
            yield _shaped(records.MarkRecord, mark)


def _blobs(access: Access, user: EndUser) -> Iterator[records.BlobRecord]:
    messages = Message.objects.defer("text").annotate(feedback=Max("index_entries__feedback", default=0))
    arrival = Subquery(Message.objects.filter(blob=OuterRef("pk")).order_by("seq").values("seq")[:1])
    blobs = access.visible(user.blobs.select_related("buffer_entry")).order_by(arrival, "created_at", "pk")
    for blob in blobs.prefetch_related(Prefetch("messages", messages.order_by("position"))).iterator(BLOB_CHUNK):
        blob.data, blob.meta = as_seen_by(access, blob.data), as_seen_by(access, blob.meta)
        parts = [_shaped(records.MessagePart, message) for message in blob.messages.all()]
        yield _shaped(records.BlobRecord, blob, messages=parts, buffer=_buffer_part(access, blob))


def _buffer_part(access: Access, blob: GeneralBlob) -> records.BufferPart | None:
    entry = getattr(blob, "buffer_entry", None)
    return entry and _shaped(records.BufferPart, entry, reply=entry.reply if access.is_project_key else "")


def _memories(access: Access, user: EndUser) -> Iterator[records.MemoryRecord]:
    # One that awaits its rebuild has no words, but its sources and its untainted history would be lost without it.
    rows = access.visible(user.memories.all()) if access.is_project_key else reading.memories(access, user)
    is_whole = access.is_project_key and access.only is None
    sources = (Source.objects if is_whole else visible_sources(access, user)).order_by("pk")
    history = access.visible(MemoryVersion.objects.order_by("created_at", "pk"))
    layer = Case(When(kind=Kind.PERSONA, then=3), When(kind=Kind.SCENE, then=2), default=1)
    rows = rows.prefetch_related(Prefetch("history", history), Prefetch("sources", sources))
    for memory in rows.order_by(layer, "created_at", "pk").iterator(CHUNK):
        versions = [_shaped(records.VersionPart, version) for version in memory.history.all()]
        cited = [
            _shaped(records.SourcePart, s, id=s.message_id or s.parent_id, of="message" if s.message_id else "memory")
            for s in memory.sources.all()
        ]
        yield _shaped(records.MemoryRecord, memory, history=versions, sources=cited)
