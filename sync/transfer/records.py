"""The export format, version 1. Each model is one line of a file, and its fields are named as our columns are."""

from datetime import date, datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter

from blobs.models import BlobType
from buffer.models import Status
from memobase.access import Namespace
from memobase.masking import KINDS
from memobase.models.tenancy import Plan
from memobase.schemas import Moment
from memobase.text import ShortText, TimeZoneName
from profiles.models import Kind, MemoryType, State
from profiles.schemas import Importance

FORMAT, VERSION = "memobase-export", 1


def _with_offset(moment: datetime) -> datetime:
    if moment.tzinfo is None:
        raise ValueError("must name its timezone, as in 2026-01-31T09:00:00Z")
    return moment


def _masking_kind(name: str) -> str:
    if name not in KINDS:
        raise ValueError(f"must be one of {', '.join(KINDS)}")
    return name


Time = Annotated[Moment, AfterValidator(_with_offset)]
Count = Annotated[int, Field(ge=0, lt=2**31 - 1)]
Zone = Literal[""] | TimeZoneName


class Part(BaseModel):
    """An unknown field is refused, because ignoring it would lose something."""

    model_config = ConfigDict(extra="forbid", from_attributes=True, use_enum_values=True, allow_inf_nan=False)


class Header(Part):
    record: Literal["header"] = "header"
    format: str = FORMAT
    version: int = VERSION
    exported_at: Time


class ProjectRecord(Part):
    record: Literal["project"] = "project"
    id: str
    suspended: bool
    profile_config: str
    masked_kinds: list[Annotated[str, AfterValidator(_masking_kind)]]
    mask_before_storage: bool
    monthly_token_quota: Annotated[int, Field(ge=0, lt=2**63)] | None
    plan: Plan
    timezone: Zone
    created_at: Time


class UserRecord(Part):
    """The lines up to the next of these are this user's."""

    record: Literal["user"] = "user"
    external_id: str
    data: Any = None
    timezone: Zone = ""
    created_at: Time
    updated_at: Time


class MessagePart(Part):
    """Its text is not repeated here: an import reads it from the blob, and masks it as the project says."""

    id: UUID
    position: Count
    role: str
    speaker: str
    dated: str = ""
    at: Time
    utc_offset: Annotated[int, Field(gt=-86_400, lt=86_400)] | None = None
    muted: bool = False
    feedback: float = 0


class BufferPart(Part):
    id: UUID
    status: Status
    batch_limit: Count | None = None
    attempts: Count = 0
    error: str = ""
    reply: str = ""
    created_at: Time
    updated_at: Time


class BlobRecord(Part):
    record: Literal["blob"] = "blob"
    id: UUID
    namespace: Namespace
    blob_type: BlobType
    client: str = ""
    session: ShortText = ""
    data: dict[str, Any] | None
    meta: dict[str, Any] | None = None
    created_at: Time
    # Null has them read from the data, with new ids.
    messages: list[MessagePart] | None = None
    buffer: BufferPart | None = None


class ProfileChange(Part):
    id: UUID | None = None
    action: str = "add"
    topic: str = ""
    sub_topic: str = ""
    content: str = ""
    attributes: dict[str, Any] = {}


class Tag(Part):
    tag: str
    value: str


class EventRecord(Part):
    record: Literal["event"] = "event"
    id: UUID
    namespace: Namespace
    summary: str
    tags: list[Tag] | None = None
    profile_delta: list[ProfileChange] = []
    distilled: bool = True
    refused: Count = 0
    reply: str = ""
    awaits_rebuild: bool = False
    created_at: Time
    updated_at: Time
    blob_ids: list[UUID] = []


class VersionPart(Part):
    version: Count | None
    content: str
    namespace: Namespace
    audience: list[str] = []
    author: str
    reason: str = Field(max_length=16)
    valid_from: Time
    valid_to: Time | None = None
    created_at: Time


class SourcePart(Part):
    id: UUID
    of: Literal["message", "memory"]
    worded: bool = True


class MemoryRecord(Part):
    record: Literal["memory"] = "memory"
    id: UUID
    namespace: Namespace
    kind: Kind
    type: MemoryType = MemoryType.FACT
    state: State = State.CURRENT
    content: str
    version: Count = 1
    importance: Importance = 0.5
    entities: list[str] = []
    meta: dict[str, Any] = {}
    topic: str = ""
    sub_topic: str = ""
    key: ShortText = ""
    event_id: UUID | None = None
    client: str = ""
    private: bool = False
    visible_to: list[str] = []
    about: date | None = None
    said_at: Time
    valid_from: Time
    valid_to: Time | None = None
    expires_at: Time | None = None
    expiry_is_firm: bool = False
    feedback: float = 0
    last_used_at: Time | None = None
    scene_read: Count | None = None
    persona_read: Count | None = None
    created_at: Time
    updated_at: Time
    history: list[VersionPart] = []
    sources: list[SourcePart] = []


class MarkRecord(Part):
    """Something that was imported once, and must not come back by importing it again."""

    record: Literal["mark"] = "mark"
    mark: UUID


class End(Part):
    """Shows that no line is missing."""

    record: Literal["end"] = "end"
    records: int


Owned = BlobRecord | EventRecord | MemoryRecord | MarkRecord
Record = Header | ProjectRecord | UserRecord | Owned | End
ANY_RECORD: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="record")])
