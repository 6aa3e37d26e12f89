"""The shapes that a blob's data may take, and the utterances in each."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_json

from blobs.models import BlobType
from memobase.masking import mask_across
from memobase.schemas import Moment

MAX_MESSAGES = 10_000


class ChatMessage(BaseModel):
    """A message in OpenAI's shape, plus the time it was said. Other keys are kept as sent."""

    model_config = ConfigDict(extra="allow")

    role: str = Field(min_length=1, max_length=64)
    content: str | list[dict[str, Any] | str] | None = None
    name: str | None = Field(None, max_length=1024)
    tool_calls: list[dict[str, Any]] | None = None
    at: Moment | None = None

    def as_stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)


@dataclass(frozen=True)
class Utterance:
    position: int
    role: str
    speaker: str
    text: str
    at: datetime | None = None
    dated: str = ""


def _part_text(part: dict[str, Any] | str) -> str:
    """Images, audio and files stay in the record. Downstream, only their kind is named."""
    if isinstance(part, str):
        return part
    text = part.get("text", part.get("refusal"))
    return text if isinstance(text, str) else f"[{str(part.get('type', 'attachment'))[:32]}]"


def _call_text(call: Any) -> str:
    called = (call.get("function") or call.get("custom") or call) if isinstance(call, dict) else call
    if not isinstance(called, dict):
        return str(called)
    arguments = called.get("arguments", called.get("input", ""))
    return f"{called.get('name', 'tool')}({arguments if isinstance(arguments, str) else to_json(arguments).decode()})"


def text_of(message: dict[str, Any], masked_kinds: Collection[str] = ()) -> str:
    """All that can be read in a chat message: its text parts, then its tool calls.

    A value of `masked_kinds` that crosses parts is masked here, because the joined text no longer shows it.
    """
    content = message.get("content") or []
    if masked_kinds and isinstance(content, list):
        content = mask_across(content, masked_kinds)
    parts = [content] if isinstance(content, str) else [_part_text(part) for part in content]
    calls = [*(message.get("tool_calls") or []), message.get("function_call")]
    return "\n".join([*parts, *(_call_text(call) for call in calls if call)])


def dating_of(message: dict[str, Any]) -> str | None:
    """v1's `created_at`, which is free text."""
    dated = message.get("created_at")
    return dated if isinstance(dated, str) else None


def utterances(blob_type: str, data: dict[str, Any], masked_kinds: Collection[str] = ()) -> Iterator[Utterance]:
    """A forgotten entry of a list is null, so that the others keep their positions."""
    if blob_type == BlobType.CHAT:
        for position, message in enumerate(data["messages"]):
            if message:
                at = datetime.fromisoformat(message["at"]) if message.get("at") else None
                role, text, dated = message["role"], text_of(message, masked_kinds), dating_of(message) or ""
                yield Utterance(position, role.lower(), message.get("name") or role, text, at, dated)
    elif blob_type == BlobType.TRANSCRIPT:
        for position, line in enumerate(data["transcripts"]):
            if line:
                yield Utterance(position, "user", line.get("speaker") or "user", line["content"])
    else:
        yield Utterance(0, "user", "user", data["summary" if blob_type == BlobType.SUMMARY else "content"])
