"""Memories and events as callers write and read them."""

from datetime import date, datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AfterValidator, Field, StringConstraints

from memobase.access import Namespace
from memobase.schemas import Input, Moment, Output
from memobase.text import ShortText

MAX_CONTENT_LENGTH = 100_000
MAX_TTL_SECONDS = 100 * 366 * 86_400


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("cannot be blank")
    return text


Content = Annotated[str, StringConstraints(max_length=MAX_CONTENT_LENGTH), AfterValidator(_not_blank)]
Name = Annotated[ShortText, AfterValidator(_not_blank)]
Names = Annotated[list[Name], Field(max_length=100)]
TypeName = Literal["preference", "fact", "decision", "entity"]
Importance = Annotated[float, Field(ge=0, le=1)]
Ttl = Annotated[float, Field(gt=0, le=MAX_TTL_SECONDS, description="Seconds until the memory expires.")]


class NewMemory(Input):
    content: Content
    type: TypeName = "fact"
    namespace: Namespace | None = None
    importance: Importance = 0.5
    ttl: Ttl | None = None
    key: Name | None = Field(None, description="Makes it a blackboard entry. A key that is taken is a conflict.")
    topic: Name | None = None
    sub_topic: Name | None = None
    about: date | None = None
    entities: Names = []
    visible_to: Names | None = None
    private: bool = False
    client: ShortText | None = None
    meta: dict[str, Any] | None = None


class MemoryEdit(Input):
    """Fields that are left out stay as they are. A null `ttl`, `about` or `visible_to` clears it."""

    version: int = Field(description="The version that this edit was made to.")
    on_conflict: Literal["reject", "latest"] = "reject"
    edited_at: Moment | None = Field(None, description="When the edit was made, if earlier than now.")
    content: Content | None = None
    type: TypeName | None = None
    namespace: Namespace | None = None
    importance: Importance | None = None
    ttl: Ttl | None = None
    topic: Name | None = None
    sub_topic: Name | None = None
    about: date | None = None
    entities: Names | None = None
    visible_to: Names | None = None
    private: bool | None = None
    archived: bool | None = None
    meta: dict[str, Any] | None = None


class MemoryOut(Output):
    id: UUID
    layer: str
    kind: str
    type: str
    state: str
    namespace: str
    pools: list[str]
    client: str
    content: str
    version: int
    importance: float
    entities: list[str]
    topic: str
    sub_topic: str
    key: str
    private: bool
    visible_to: list[str]
    meta: dict[str, Any]
    about: date | None
    valid_from: datetime
    valid_to: datetime | None
    expires_at: datetime | None
    created_at: datetime
    updated_at: datetime
    event_id: UUID | None
    sources: list[UUID] = Field([], validation_alias="source_ids", description="Ids of messages or memories.")


class VersionOut(Output):
    version: int | None
    content: str
    namespace: str
    author: str
    reason: str
    valid_from: datetime
    valid_to: datetime | None
    created_at: datetime


class EventOut(Output):
    id: UUID
    namespace: str
    summary: str
    tags: list[dict[str, Any]] | None
    profile_delta: list[dict[str, Any]]
    distilled: bool
    refused: int
    created_at: datetime
    blob_ids: list[UUID]
