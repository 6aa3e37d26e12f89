"""Reading query strings, also those into which Memobase's Python SDK has put text without escaping it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import unquote, unquote_plus

from memobase.text import storable

_TEXT_PARAMETERS = frozenset({"query", "search", "prefer_topics", "only_topics", "tags", "tag_values"})
_JSON_PARAMETERS = frozenset({"chats_str", "topic_limits_json"})
_PAIR = re.compile(r"[\w.\[\]-]+=", re.ASCII)
# A client that escapes writes this colon as %3A.
_UNESCAPED_JSON = re.compile(r'\[?\{%22[^:]*(?:%22:|$)|\[?%7B%22[^:]*%22:|\[?\{"')
_ESCAPE_OR_QUOTE = re.compile(r'\\.|"')
_PLUS_PLUS = re.compile(r"\w\+\+")


def read_query(raw: str) -> dict[str, list[str]]:
    values = defaultdict(list)
    # Reversed, so that each value can pop the pieces that a stray `&` split from it.
    pieces = raw.split("&")[::-1]
    while pieces:
        name, _, value = pieces.pop().partition("=")
        name = unquote_plus(name)
        if name in _JSON_PARAMETERS and _UNESCAPED_JSON.match(value):
            value = "".join(_json_pieces(unquote(value), pieces))
        elif name in _TEXT_PARAMETERS:
            value = _text(name, value, pieces)
        else:
            value = unquote_plus(value)
        values[name].append(storable(value))
    return values


def _json_pieces(piece: str, rest: list[str]) -> Iterator[str]:
    """An `&` inside a JSON string is text. A string that never ends was cut by the client, at a `#`."""
    in_string = False
    while True:
        yield piece
        in_string ^= _ESCAPE_OR_QUOTE.findall(piece).count('"') % 2 == 1
        if not in_string:
            return
        if not rest:
            # The role may have been in the part that was cut.
            yield '", "role": "user"}]'
            return
        piece = "&" + unquote(rest.pop())


def _text(name: str, value: str, rest: list[str]) -> str:
    parts = [value]
    while rest and rest[-1] and not _PAIR.match(rest[-1]):
        parts.append(rest.pop())
    value = "&".join(parts)
    # A client that writes a space as %20 means a plus by `+`.
    has_real_plus = "%20" in value or (name == "query" and _PLUS_PLUS.search(value))
    return unquote(value) if has_real_plus else unquote_plus(value)
