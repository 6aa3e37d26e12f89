"""Blobs as Memobase's API takes and shows them. They are stored in the shapes of `blobs.messages`."""

from contextlib import suppress
from datetime import datetime, time, tzinfo
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from blobs.messages import MAX_MESSAGES, ChatMessage, dating_of, text_of
from blobs.models import BlobType, GeneralBlob
from blobs.readers.shapes import UnreadableFile
from blobs.readers.times import read_time
from memobase.errors import Invalid

Speaker = Annotated[str, Field(max_length=1024)]


class V1Message(BaseModel):
    role: Literal["user", "assistant"]
    content: str
    alias: Speaker | None = None
    created_at: str | None = None


class _Chat(BaseModel):
    messages: list[V1Message] = Field(max_length=MAX_MESSAGES)


class _Summary(BaseModel):
    summary: str


class _Doc(BaseModel):
    content: str


class _Code(_Doc):
    language: str | None = None


class _Stamp(_Doc):
    start_timestamp_in_seconds: float = Field(allow_inf_nan=False)
    end_time_timestamp_in_seconds: float | None = Field(None, allow_inf_nan=False)
    speaker: Speaker | None = None


class _Transcript(BaseModel):
    transcripts: list[_Stamp] = Field(max_length=MAX_MESSAGES)


_SHAPES: dict[str, type[BaseModel]] = {
    BlobType.SUMMARY: _Summary,
    BlobType.DOC: _Doc,
    BlobType.CODE: _Code,
    BlobType.TRANSCRIPT: _Transcript,
}


def stored_data(blob_type: str, sent: dict[str, Any], zone: tzinfo) -> dict[str, Any]:
    """Validate `blob_data`. Unknown keys are dropped: TypeScript's SDK sends the whole blob here."""
    if blob_type == BlobType.CHAT:
        return {"messages": [_stored_message(message, zone) for message in _Chat.model_validate(sent).messages]}
    if blob_type not in _SHAPES:
        raise Invalid(f"Blobs of the type `{blob_type}` are not supported. Send a description as a `doc`.")
    return _SHAPES[blob_type].model_validate(sent).model_dump()


def _stored_message(message: V1Message, zone: tzinfo) -> dict[str, Any]:
    stored = message.model_dump(exclude={"alias"}, exclude_none=True)
    if message.alias is not None:
        stored["name"] = message.alias
    # Words that name no one time leave the message dated by its arrival.
    with suppress(UnreadableFile, ValueError):
        at = read_time(message.created_at, zone)
        # Today's date alone would put the message at midnight, before all else that was said today.
        if at and at != datetime.combine(datetime.now(zone), time(), zone):
            return ChatMessage(**stored, at=at).as_stored()
    return stored


def shown_data(blob: GeneralBlob) -> dict[str, Any]:
    """Without the entries that were forgotten."""
    data = blob.data or {}
    if blob.blob_type == BlobType.CHAT:
        return {"messages": [_shown_message(message) for message in data["messages"] if message]}
    if blob.blob_type == BlobType.TRANSCRIPT:
        return {"transcripts": [line for line in data["transcripts"] if line]}
    return data


def _shown_message(message: dict[str, Any]) -> V1Message:
    """The SDKs parse two roles and plain text, so any other role becomes the alias of an assistant."""
    role = message["role"].lower()
    dated = dating_of(message)
    return V1Message.model_construct(
        role="user" if role == "user" else "assistant",
        content=text_of(message),
        alias=message.get("name") if role in ("user", "assistant") else message.get("name") or role,
        created_at=message.get("at") if dated is None else dated,
    )
