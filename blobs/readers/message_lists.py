"""Conversations that are plain lists of messages: OpenAI's `role` and `content`, or ShareGPT's `from` and `value`."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, tzinfo
from itertools import chain, islice
from typing import Any

from blobs.readers.shapes import FileMessage, UnreadableFile, expect, fingerprint
from blobs.readers.times import read_time

ROLE_FIELDS = ("role", "from", "sender", "speaker")
SESSION_FIELDS = ("conversation_id", "session_id", "session")
_CONTENT_FIELDS = ("content", "value", "text")
_TIME_FIELDS = ("at", "created_at", "createdat", "create_time", "timestamp", "created", "time", "date")
_ROLES = {
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "ai", "bot", "model", "bard", "bing", "claude"], "assistant"),
    **dict.fromkeys(["tool", "function", "observation", "function_call", "function_response"], "tool"),
    "system": "system",
    "developer": "developer",
}
# A conversation with no id is known by its opening: enough for a system prompt, a question and an answer.
_OPENING = 3


def tidy_keys(value: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): item for key, item in value.items()}


def first_of(fields: dict[str, Any], names: Iterable[str]) -> Any:
    return next((fields[name] for name in names if fields.get(name) not in (None, "")), None)


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and not tidy_keys(value).keys().isdisjoint(ROLE_FIELDS)


def read_list(messages: Iterable[tuple[str, Any]], about: dict[str, Any], zone: tzinfo) -> Iterator[FileMessage]:
    """Read messages, each given with its place in the file. `about` holds the conversation's own fields."""
    chat_id = first_of(about, (*SESSION_FIELDS, "id"))
    read = _chained(messages, str(chat_id), read_time(first_of(about, _TIME_FIELDS), zone), zone)
    opening = list(islice(read, _OPENING))
    if not opening:
        return
    first_answer = next((message for message in opening if message.body["role"] == "assistant"), opening[-1])
    session = f"chat:{first_answer.fingerprint if chat_id is None else chat_id}"
    for message in chain(opening, read):
        message.session, message.title = session, str(about.get("title") or "")
        yield message


def _chained(
    messages: Iterable[tuple[str, Any]], link: str, at: datetime | None, zone: tzinfo
) -> Iterator[FileMessage]:
    """With no ids to go by, know a message by all that led up to it: a second "yes" is then not a repeat."""
    for place, message in messages:
        try:
            fields = tidy_keys(expect(message, dict, "a message"))
            body = _body(fields)
            written_at = first_of(fields, _TIME_FIELDS)
            at = read_time(written_at, zone) or at
            # In UTC whatever the zone, so that importing again with another one adds nothing.
            link = fingerprint(link, body, str(read_time(written_at, UTC)))
        except UnreadableFile as error:
            raise error.within(place) from None
        if body["content"] or "tool_calls" in body:
            yield FileMessage(link, "", body, at)


def _body(fields: dict[str, Any]) -> dict[str, Any]:
    speaker = expect(first_of(fields, ROLE_FIELDS), str, "`role`").strip()
    if not speaker:
        raise UnreadableFile("the message has no `role` or `from`")
    if fields.keys().isdisjoint((*_CONTENT_FIELDS, "tool_calls", "function_call")):
        raise UnreadableFile("the message has no `content` or `value`")
    role = _ROLES.get(speaker.lower())
    body = {"role": role or "user", "content": _content(first_of(fields, _CONTENT_FIELDS))}
    if name := first_of(fields, ("name", "alias")) or (None if role else speaker):
        body["name"] = str(name)
    if calls := expect(fields.get("tool_calls"), list, "`tool_calls`"):
        body["tool_calls"] = [expect(call, dict, "each entry of `tool_calls`") for call in calls]
    elif call := expect(fields.get("function_call"), dict, "`function_call`"):
        body["tool_calls"] = [{"type": "function", "function": call}]
    if call_id := fields.get("tool_call_id"):
        body["tool_call_id"] = str(call_id)
    return body


def _content(content: Any) -> str | list[dict[str, Any]] | None:
    if isinstance(content, list):
        parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]
        return [expect(part, dict, "each part of `content`") for part in parts]
    if isinstance(content, dict):
        raise UnreadableFile("`content` should be text or a list of parts")
    return None if content is None or not str(content).strip() else str(content)
