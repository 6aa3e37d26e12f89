"""What every reader yields and raises."""

import hashlib
import json
import unicodedata
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from memobase.errors import Problem


class UnreadableFile(Problem):
    """Names the place and the cause, and never quotes a conversation."""

    def within(self, place: str) -> "UnreadableFile":
        return UnreadableFile(f"{place}: {self}")


@dataclass(slots=True)
class FileMessage:
    # Both stay the same in a later export of the same history, in which the conversation may have grown.
    fingerprint: str
    session: str
    # In OpenAI's shape: `role` and `content`, perhaps with `name`, `tool_calls` or `tool_call_id`.
    body: dict[str, Any]
    at: datetime | None
    title: str = ""
    # When its file was last changed: the best guess at the time of a message that names none.
    saved_at: datetime | None = field(default=None, compare=False)


def fingerprint(*parts: Any) -> str:
    # Normalised, because saving a file on another system can change how its accents and spaces are encoded.
    text = unicodedata.normalize("NFKC", json.dumps(parts, sort_keys=True, ensure_ascii=False))
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def expect(value: Any, kind: type, name: str) -> Any:
    """Return a field's value if it is of this kind, or an empty one for null."""
    if value is None:
        return kind()
    if not isinstance(value, kind):
        wanted = {"dict": "an object", "list": "a list", "str": "text"}[kind.__name__]
        raise UnreadableFile(f"{name} should be {wanted}")
    return value
