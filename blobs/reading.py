"""The record, as a caller may see it."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from pydantic import BaseModel, ConfigDict

from blobs.models import LIST_KEYS, BlobType, Message
from blobs.returned import without_context
from memobase.access import Access
from memobase.masking import mask_json
from memobase.models import EndUser


class MessageOut(BaseModel):
    """A message as it was sent, further keys included."""

    model_config = ConfigDict(extra="allow")

    id: UUID
    blob_id: UUID
    namespace: str
    session: str
    client: str
    role: str
    content: Any = None
    at: datetime
    meta: Any


def messages(access: Access, user: EndUser) -> QuerySet[Message]:
    """Those whose text has not been dropped."""
    return access.visible(Message.objects.filter(user=user.pk, blob__data__isnull=False))


def has_text(message: Message) -> bool:
    """Blobs are read after their messages, so a flush or a deletion may have come in between."""
    data = message.blob.data if hasattr(message, "blob") else None
    items = data and data.get(LIST_KEYS.get(message.blob.blob_type))
    return bool(items[message.position] if items else data)


def as_sent(message: Message) -> dict[str, Any]:
    """The unmasked words, in the shape of a chat message whatever the blob's type."""
    data = message.blob.data or {}
    if message.blob.blob_type == BlobType.CHAT:
        return data["messages"][message.position]
    if message.blob.blob_type == BlobType.TRANSCRIPT:
        line = data["transcripts"][message.position]
        return {"role": message.role, "name": line.get("speaker"), "content": line["content"]}
    return {"role": message.role, "content": data.get("summary", data.get("content"))}


def as_seen_by(access: Access, sent: Any) -> Any:
    """Only project keys get the words as said."""
    return sent if access.is_project_key else mask_json(without_context(sent), access.project.masked_kinds)


def show(access: Access, message: Message) -> MessageOut:
    sent = as_seen_by(access, as_sent(message) | {"meta": message.blob.meta})
    ours = {"id": message.pk, "blob_id": message.blob_id, "at": message.at, "client": message.blob.client}
    return MessageOut.model_validate(sent | ours | {"namespace": message.namespace, "session": message.session})
