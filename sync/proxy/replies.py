"""The assistant's message in a chat completion, whole or streamed."""

import json
import re
from dataclasses import dataclass
from typing import Any

END_OF_STREAM = b"[DONE]"
# Reasoning is not said to the user, and it tends to recite the context that we added.
_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>\s*|\Z)", re.DOTALL)
_CALL_FIELDS = {"function": ("name", "arguments"), "custom": ("name", "input")}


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
    text, calls = _THINKING.sub("", "".join(map(_words, parts))), _calls(parts)
    return {"role": "assistant", "content": text or None} | ({"tool_calls": calls} if calls else {})


def _words(part: dict[str, Any]) -> str:
    content = part.get("content") or part.get("refusal") or ""
    return content if isinstance(content, str) else "".join(piece.get("text") or "" for piece in content)


def _calls(parts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A piece with a new id starts a call. Any other continues the last call at its index, which some leave out."""
    calls: list[dict[str, Any]] = []
    last_at: dict[int, dict[str, Any]] = {}
    for part in parts:
        older_form = [{"function": part["function_call"]}] if part.get("function_call") else []
        for position, piece in enumerate(part.get("tool_calls") or older_form):
            index = piece.get("index", position)
            call = last_at.get(index)
            if call is None or (piece.get("id") and piece["id"] != call.get("id", piece["id"])):
                call = last_at[index] = {}
                calls.append(call)
            call |= {key: piece[key] for key in ("id", "type") if piece.get(key)}
            for kind, names in _CALL_FIELDS.items():
                if fields := piece.get(kind):
                    so_far = call.get(kind, {})
                    call[kind] = {name: so_far.get(name, "") + (fields.get(name) or "") for name in names}
    return calls
