"""Reading a chat completion, and the JSON in its text."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from memobase.errors import Invalid
from memobase.llm.failures import BadReply, Rejected, WrongShape
from memobase.text import storable, storable_json

_CUT_OFF = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_THINKING_STARTS = re.compile(r"\s*(<(think|thinking|thought)>|\[THINK])")
_THINKING_ENDS = re.compile(r"</(think|thinking|thought)>|\[/THINK]")


@dataclass(frozen=True)
class Completion:
    text: str
    # None unless the model refused.
    refusal: str | None
    is_cut_off: bool
    # 0 where the endpoint does not count.
    input_tokens: int
    output_tokens: int
    is_from_ollama: bool

    def lost_part_of(self, tokens_sent: int) -> bool:
        """Ollama cuts a prompt that overflows and answers 200. It then counts exactly one context window of tokens."""
        fills_a_window = self.input_tokens >= 2048 and self.input_tokens % 1024 == 0
        if self.is_from_ollama:
            # The margin is for tokenizers that need fewer tokens than ours.
            return fills_a_window or 0 < self.input_tokens < 0.8 * tokens_sent
        # Ollama behind a gateway. A low count alone proves nothing here: some leave out the tokens that were cached.
        return fills_a_window and self.input_tokens < tokens_sent


def error_in(body: Any) -> Any:
    """A gateway that has already sent its 200 reports a later failure in the body, or in the choice."""
    with suppress(AttributeError, LookupError, TypeError):
        return body.get("error") or body["choices"][0].get("error")
    return None


def read_completion(body: Any) -> Completion:
    try:
        choice, counts = body["choices"][0], body.get("usage") or {}
        message, ending = choice["message"], choice.get("finish_reason")
        is_refused = message.get("refusal") or ending == "content_filter"
        return Completion(
            text=storable(_text_of(message)),
            refusal=storable(message.get("refusal") or "") if is_refused else None,
            is_cut_off=ending in _CUT_OFF,
            input_tokens=_count(counts.get("prompt_tokens")),
            output_tokens=_count(counts.get("completion_tokens")),
            is_from_ollama=body.get("system_fingerprint") == "fp_ollama",
        )
    except (AttributeError, LookupError, TypeError):
        raise Rejected(200, "The model's endpoint did not answer with a chat completion.") from None


def _count(tokens: Any) -> int:
    return tokens if isinstance(tokens, int) and 0 < tokens < 2**31 else 0


def _text_of(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        # Mistral's reasoning models send their thinking and their answer as parts.
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    if content.strip():
        return str(content)
    # A schema can keep a model from ever closing its thinking. The server then files the whole answer under reasoning.
    reasoning = str(message.get("reasoning_content") or message.get("reasoning") or "").strip()
    return reasoning if reasoning.startswith("{") and reasoning.endswith("}") else ""


def json_object_in(text: str, key: str) -> dict[str, Any]:
    """Find the object after any reasoning, fence or prose. Broken JSON is not repaired: half an answer is none."""
    decoder = json.JSONDecoder(strict=False)
    closing = _THINKING_ENDS.search(text)
    thinking_ends = closing.start() if closing else len(text) if _THINKING_STARTS.match(text) else 0
    for opening in islice(re.finditer(r'\{\s*"', text), 1000):
        with suppress(ValueError, RecursionError, Invalid):
            found, end = decoder.raw_decode(text, opening.start())
            if key in found and end > thinking_ends:
                return storable_json(found)
    raise WrongShape(text) if text else BadReply("The reply was empty.")
