"""The shapes that a blob's data may take, and the utterances in each."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_json

from blobs.models import BlobType
from memobase.masking import mask, mask_across
from memobase.schemas import Moment
from memobase.text import storable

MAX_MESSAGES = 10_000
_INLINE_DATA = re.compile(r"data:(\w{1,16})\\?/[\w.+;=-]{1,128};base64,(?:[A-Za-z0-9+/=]++|\\/)++")
# An escaped backslash is matched so that it is passed over. Escapes of ASCII stay, or a quoted secret might end early.
_JSON_ESCAPE = re.compile(r"\\\\|\\[nrt]|(?:\\u(?!00[0-7])[0-9a-fA-F]{4})++")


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
    text = text.get("value") if isinstance(text, dict) else text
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
    audio = message.get("audio")
    spoken = [message.get("refusal"), audio.get("transcript") if isinstance(audio, dict) else None]
    parts += [text for text in spoken if text and isinstance(text, str)]
    calls = [*(message.get("tool_calls") or []), message.get("function_call")]
    return "\n".join([*parts, *(_call_text(call) for call in calls if call)])


def _without_inline_data(text: str) -> str:
    return _INLINE_DATA.sub(lambda data: f"[{data[1]}]", text)


def _readable(message: dict[str, Any], masked_kinds: Collection[str]) -> str:
    """Tools speak JSON, which often spells 花生 as escapes, and glues an escaped line break to the next word."""
    text = _without_inline_data(text_of(message, masked_kinds))
    is_result = message["role"].lower() in ("tool", "function") and text.lstrip().startswith(("{", "[", '"'))
    # The calls come last. What was said before them is not JSON.
    start = 0 if is_result else len(text) - len(_without_inline_data(text_of(_calls_of(message))))
    if "\\" not in text[start:]:
        return text
    # Masked first, because a real line break would hide where a quoted secret ends.
    return text[:start] + _JSON_ESCAPE.sub(_unescaped, mask(text[start:], masked_kinds))


def _calls_of(message: dict[str, Any]) -> dict[str, Any]:
    return {name: message.get(name) for name in ("tool_calls", "function_call")}


def _unescaped(escape: re.Match[str]) -> str:
    return escape[0] if escape[0] == "\\\\" else storable(json.loads(f'"{escape[0]}"'))


def _role_of(sent: str) -> str:
    """Only a user's words become memories, and LangChain and ShareGPT call the user "human"."""
    return "user" if sent.lower() == "human" else sent.lower()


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
                role, text, dated = message["role"], _readable(message, masked_kinds), dating_of(message) or ""
                yield Utterance(position, _role_of(role), message.get("name") or role, text, at, dated)
    elif blob_type == BlobType.TRANSCRIPT:
        for position, line in enumerate(data["transcripts"]):
            if line:
                yield Utterance(position, "user", line.get("speaker") or "user", line["content"])
    else:
        text = data["summary" if blob_type == BlobType.SUMMARY else "content"]
        yield Utterance(0, "user", "user", _without_inline_data(text))
