"""Reaching model and embedding endpoints, and reading their failures, which no two providers word or shape alike."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from memobase.conf import config

_TOO_LARGE = re.compile(
    r"context.{0,20}(length|size|window|limit)|too (long|large|many (input )?tokens)|maximum.{0,30}(tokens|length)"
    r"|token count|tokens exceed|max_new_tokens|current length is|length (limit exceeded|should not exceed)"
    r"|expected maxLength",
    re.I,
)
# Not `input`, in which a validation error repeats the request.
_TELLING_KEYS = ("error", "message", "detail", "msg", "loc", "param", "code")
_SECONDS = re.compile(r"\d+(\.\d+)?")


def route_options() -> dict[str, Any]:
    """For an HTTP client, so that text goes to the URL in our settings and no further. SSL_CERT_FILE still counts."""
    return {"follow_redirects": False, "trust_env": config.use_proxy_variables, "verify": httpx2.create_ssl_context()}


def complaint_in(body: Any) -> str:
    """The words of an error, be it OpenAI's object, a list of them, a validation report or plain text."""
    return "; ".join(dict.fromkeys(_words_in(body)))


def _words_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [value.get(key) for key in _TELLING_KEYS]
    if isinstance(value, list):
        for item in value:
            yield from _words_in(item)
    elif isinstance(value, str) and value:
        yield value


def is_too_large(status: int, complaint: str) -> bool:
    """Whether the same request can never pass, and a smaller one may."""
    if status == 429:
        # One request above the limit of tokens a minute. Any other 429 that speaks of tokens only asks for patience.
        return "request too large" in complaint.lower()
    return status == 413 or (status in (400, 403, 422, 500) and bool(_TOO_LARGE.search(complaint)))


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that an endpoint asks us to wait."""
    for name, in_a_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if _SECONDS.fullmatch(value := headers.get(name, "")):
            return float(value) / in_a_second
    with suppress(ValueError, OverflowError):
        until = parsedate_to_datetime(headers.get("retry-after", ""))
        return max((until.replace(tzinfo=until.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)
    return None
