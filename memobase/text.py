"""Text and JSON from outside, made fit to store."""

import json
import math
import re
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, StringConstraints

from memobase.errors import Invalid, Problem, TooLarge

MAX_NESTING = 64
MAX_VALUES = 500_000
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    """PostgreSQL can hold neither a NUL nor half a surrogate pair."""
    return _UNSTORABLE.sub("\ufffd", text)


def storable_json(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str):
        return storable(value)
    if depth > MAX_NESTING:
        raise Invalid(f"The JSON is nested more than {MAX_NESTING} levels deep.")
    if isinstance(value, dict):
        return {storable(key): storable_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [storable_json(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise Invalid("The JSON holds a number that is not finite.")
    return value


def require_few_values(data: bytes) -> None:
    """Tiny values take fifty times their size once parsed, so they are counted first."""

    def count(text: bytes) -> int:
        return text.count(b",") + text.count(b"{") + text.count(b"[")

    if len(data) > MAX_VALUES and count(data) > MAX_VALUES:
        # With escapes out of the way, quotes alternate between opening and closing.
        pieces = data.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * MAX_VALUES)
        if count(b"".join(pieces[::2])) > MAX_VALUES:
            raise TooLarge(f"The JSON holds more than {MAX_VALUES:,} values.")


def load_json(data: bytes | str) -> Any:
    require_few_values(data if isinstance(data, bytes) else data.encode(errors="replace"))
    try:
        return storable_json(json.loads(data))
    except RecursionError:
        raise Invalid(f"The JSON is nested more than {MAX_NESTING} levels deep.") from None
    except ValueError as error:
        raise Problem(f"The body is not valid JSON: {error}") from None


def lower_keeping_offsets(text: str) -> str:
    """The one letter whose lower case is longer is "İ"."""
    return text.replace("İ", "i").lower()


def one_line(text: str) -> str:
    """Keep a user's text from starting a line of its own in a prompt or a list."""
    return " ".join(text.split())


def any_case(choice: Any) -> Any:
    """For settings that take one of a few words, which people also write as `DEBUG` or `OpenAI`."""
    return choice.strip().lower() if isinstance(choice, str) else choice


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("must be an IANA time zone, such as Europe/Lisbon") from None
    return name


TimeZoneName = Annotated[str, AfterValidator(_known_zone)]
ShortText = Annotated[str, StringConstraints(max_length=256)]
