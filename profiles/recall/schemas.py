"""What callers of search, context and feedback send and get."""

import re
from datetime import datetime, time
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, BeforeValidator, Field

from blobs.messages import MAX_MESSAGES, ChatMessage
from memobase.access import Namespace
from memobase.schemas import Input, Moment
from memobase.text import ShortText, TimeZoneName
from profiles.schemas import TypeName

MAX_QUERY_CHARACTERS = 10_000
MAX_RESULTS = 1000

LayerName = Literal["message", "memory", "scene", "persona"]
QueryText = Annotated[str, Field(max_length=MAX_QUERY_CHARACTERS)]
Namespaces = Annotated[list[Namespace], Field(max_length=1000)]
MaxAge = Annotated[
    float | None,
    Field(
        description="On request: seconds for which the answer holds, unless the feed tells of a change.",
        exclude_if=lambda seconds: seconds is None,
    ),
]


def _end_of_day(sent: Any) -> Any:
    return f"{sent}T{time.max}" if isinstance(sent, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", sent) else sent


class SearchRequest(Input):
    query: QueryText
    limit: int = Field(10, ge=1, le=MAX_RESULTS)
    namespaces: Namespaces | None = None
    layers: list[LayerName] | None = None
    types: list[TypeName] | None = None
    since: Moment | None = None
    until: Annotated[Moment | None, BeforeValidator(_end_of_day)] = Field(None, description="A date includes its day.")
    as_of: Moment | None = Field(None, description="Answer with what was true at this time.")
    timezone: TimeZoneName | None = Field(None, description='For "yesterday", and for times without an offset.')
    include_archived: bool = False
    explain: bool = False
    rerank: bool | None = Field(None, description="Use the local cross-encoder. Unset follows the server's setting.")


class Result(BaseModel):
    id: UUID
    layer: LayerName
    content: str
    namespace: str
    at: datetime
    score: float = 0
    similarity: float | None = Field(None, description="The cosine with the query, where both have a usable vector.")
    matched_words: bool = False
    speaker: str | None = None
    session: str | None = None
    type: str | None = None
    explain: dict[str, float] | None = Field(None, description="Each signal's share of the score.")


class SearchResponse(BaseModel):
    id: UUID = Field(description="Names this search in feedback.")
    results: list[Result]
    max_age: MaxAge = None


class ContextRequest(Input):
    query: QueryText | None = None
    messages: list[ChatMessage] | None = Field(None, max_length=MAX_MESSAGES, description="The chat so far.")
    max_tokens: int = Field(1000, ge=1, le=100_000)
    namespaces: Namespaces | None = None
    session: ShortText | None = None
    timezone: TimeZoneName | None = None
    rerank: bool | None = None


class ContextItem(BaseModel):
    id: UUID
    layer: LayerName
    content: str
    namespace: str
    at: datetime


class Context(BaseModel):
    id: UUID = Field(description="Names this context in feedback.")
    context: str
    tokens: int
    items: list[ContextItem]
    max_age: MaxAge = None


class FeedbackRequest(Input):
    id: UUID = Field(description="The id of a search or context.")
    used: list[UUID] = Field([], max_length=MAX_RESULTS)
    wrong: list[UUID] = Field([], max_length=MAX_RESULTS)
