"""The assistant's message in a chat completion, whole or streamed."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

END_OF_STREAM = b"[DONE]"


@dataclass(frozen=True)
class Reply:
    message: dict[str, Any]
    prompt_tokens: int | None
    completion_tokens: int | None


def read_reply(content: bytes, *, is_stream: bool) -> Reply:
    """Of several choices, the first. Of a stream that broke off, what had arrived."""
    if is_stream:
        # What follows the last line break is an event that was cut short.
        events = [line[5:].strip() for line in content.split(b"\n")[:-1] if line.startswith(b"data:")]
        chunks = [json.loads(event) for event in events if event and event != END_OF_STREAM]
    else:
        chunks = [json.loads(content)]
    choices = [choice for chunk in chunks for choice in chunk.get("choices") or [] if not choice.get("index")]
    parts = [choice.get("delta") or choice.get("message") or {} for choice in choices]
    counted: dict[str, Any] = next((chunk["usage"] for chunk in reversed(chunks) if chunk.get("usage")), {})
    return Reply(_joined(parts), counted.get("prompt_tokens"), counted.get("completion_tokens"))


def _joined(parts: list[dict[str, Any]]) -> dict[str, Any]:
    calls: dict[int, dict[str, Any]] = defaultdict(lambda: {"function": {"name": "", "arguments": ""}})
    for part in parts:
        for position, piece in enumerate(part.get("tool_calls") or []):
            call = calls[piece.get("index", position)]
            call |= {key: piece[key] for key in ("id", "type") if piece.get(key)}
            for key in ("name", "arguments"):
                call["function"][key] += (piece.get("function") or {}).get(key) or ""
    text = "".join(part["content"] for part in parts if isinstance(part.get("content"), str))
    return {"role": "assistant", "content": text or None} | ({"tool_calls": list(calls.values())} if calls else {})
