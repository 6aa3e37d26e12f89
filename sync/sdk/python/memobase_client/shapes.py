"""What is sent and received. Answers are the server's JSON, so times are RFC 3339 strings."""

from typing import Any, Literal, NotRequired, TypedDict

Layer = Literal["message", "memory", "scene", "persona"]
MemoryType = Literal["preference", "fact", "decision", "entity"]


class _Fields(TypedDict, total=False):
    type: MemoryType
    namespace: str
    importance: float
    ttl: float | None
    topic: str
    sub_topic: str
    about: str | None
    entities: list[str]
    visible_to: list[str] | None
    private: bool
    meta: dict[str, Any]


class MemoryFields(_Fields, total=False):
    key: str
    client: str


class EditFields(_Fields, total=False):
    content: str
    archived: bool
    on_conflict: Literal["reject", "latest"]
    edited_at: str


class RecordOptions(TypedDict, total=False):
    namespace: str
    session: str
    client: str
    meta: dict[str, Any]


class _Reading(TypedDict, total=False):
    namespaces: list[str]
    timezone: str
    rerank: bool


class RecallOptions(_Reading, total=False):
    messages: list[dict[str, Any]]
    max_tokens: int
    session: str


class SearchOptions(_Reading, total=False):
    limit: int
    layers: list[Layer]
    types: list[MemoryType]
    since: str
    until: str
    as_of: str
    include_archived: bool
    explain: bool


class Versioned(TypedDict):
    id: str
    version: int


class Memory(Versioned):
    layer: Layer
    kind: str
    type: MemoryType
    state: Literal["current", "archived"]
    namespace: str
    pools: list[str]
    client: str
    content: str
    importance: float
    entities: list[str]
    topic: str
    sub_topic: str
    key: str
    private: bool
    visible_to: list[str]
    meta: dict[str, Any]
    about: str | None
    valid_from: str
    valid_to: str | None
    expires_at: str | None
    created_at: str
    updated_at: str
    event_id: str | None
    sources: list[str]


class Recorded(TypedDict):
    id: str
    message_ids: list[str]


class Item(TypedDict):
    id: str
    layer: Layer
    content: str
    namespace: str
    at: str
    score: NotRequired[float]
    speaker: NotRequired[str | None]
    session: NotRequired[str | None]
    explain: NotRequired[dict[str, float] | None]


class Context(TypedDict):
    id: str
    context: str
    tokens: int
    items: list[Item]


class Results(TypedDict):
    id: str
    results: list[Item]


class Change(TypedDict):
    """`resync` means that changes were lost, so all that is known of the user must be read afresh."""

    seq: int
    action: Literal["create", "update", "delete", "resync"]
    layer: Layer | Literal["user"]
    id: str | None
    namespace: str
    version: int
    content: str | None
    at: NotRequired[str]
    client: NotRequired[str]
    kind: NotRequired[str]
    key: NotRequired[str]
    expires_at: NotRequired[str]
    role: NotRequired[str]
    session: NotRequired[str]
    private: NotRequired[bool]
    archived: NotRequired[bool]
