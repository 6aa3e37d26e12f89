"""Masking of JSON values, such as tool calls and metadata."""

import json
import re
from collections.abc import Collection
from typing import Any

from memobase.masking.credentials import is_secret_field
from memobase.masking.parts import mask_across
from memobase.masking.text import KINDS, mask

_INLINE_MEDIA = re.compile(r"data:(?:image|audio|video)/[\w.+-]+;base64,[A-Za-z0-9+/=]*+")
_OPENS_JSON = re.compile(r"\s*+[\[{]")
# A field's name is read again for each item under it, and only its end can say what the item is.
_FIELD_CHARS = 48


def mask_json(value: Any, kinds: Collection[str] = KINDS) -> Any:
    """Return a masked copy of a JSON value. A string that holds JSON still holds valid JSON afterwards."""
    return _mask_value(value, kinds, field="")


def _mask_value(value: Any, kinds: Collection[str], field: str) -> Any:
    if isinstance(value, dict):
        return _mask_object(value, kinds)
    if isinstance(value, list | tuple):
        items = mask_across(list(value), kinds) if field == "content" else value
        return [_mask_value(item, kinds, field) for item in items]
    if isinstance(value, str):
        return _mask_string(value, kinds, field)
    if isinstance(value, int) and not isinstance(value, bool):
        masked = _mask_string(str(value), kinds, field)
        return value if masked == str(value) else masked
    return value


def _mask_object(value: dict[Any, Any], kinds: Collection[str]) -> dict[Any, Any]:
    masked: dict[Any, Any] = {}
    for position, (key, item) in enumerate(value.items(), 1):
        name = mask(key, kinds) if isinstance(key, str) else key
        if name != key and (name in masked or name in value):
            name = f"{name} {position}"  # Two phone numbers used as keys must not become one entry.
        masked[name] = _mask_value(item, kinds, field=str(key)[-_FIELD_CHARS:])
    return masked


def _mask_string(text: str, kinds: Collection[str], field: str) -> str:
    if _OPENS_JSON.match(text):
        try:
            parsed = json.loads(text, object_pairs_hook=_without_repeats)
            masked = _mask_value(parsed, kinds, field)
            return text if masked == parsed else json.dumps(masked, ensure_ascii=False)
        except (ValueError, RecursionError):
            pass
    if "credential" in kinds and is_secret_field(field, text):
        return "[credential]"
    return text if _INLINE_MEDIA.fullmatch(text) else mask(text, kinds, field=field)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    parsed = dict(pairs)
    if len(parsed) < len(pairs):
        raise ValueError("A repeated key would hide its first value from masking.")
    return parsed
