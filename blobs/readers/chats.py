"""Tell which kind of conversation each JSON record is, and hand it to its reader."""

from collections.abc import Iterator
from datetime import tzinfo
from itertools import groupby
from typing import Any, TextIO

from blobs.readers.exports import read_chatgpt, read_claude
from blobs.readers.json_records import Record, read_records
from blobs.readers.message_lists import SESSION_FIELDS, first_of, is_message, read_list, tidy_keys
from blobs.readers.shapes import FileMessage, UnreadableFile, expect

_LIST_FIELDS = ("messages", "conversations", "conversation", "chats", "items", "data")


def read_chats(stream: TextIO, zone: tzinfo) -> Iterator[FileMessage]:
    conversations = 0
    for run, records in groupby(read_records(stream), _run_of_messages):
        if run:
            placed = ((f"line {record.line}", record.value) for record in records)
            yield from read_list(placed, {"id": run[1]}, zone)
            continue
        for record in records:
            conversations += 1
            try:
                yield from _read_conversation(record.value, zone)
            except UnreadableFile as error:
                raise error.within(f"line {record.line}, conversation {conversations}") from None
            except RecursionError:
                raise UnreadableFile(f"line {record.line}: nested too deeply") from None


def _run_of_messages(record: Record) -> tuple[int, Any] | None:
    """Records that are messages make one conversation for as long as their array and session stay the same."""
    if not is_message(record.value) or any(isinstance(record.value.get(field), list) for field in _LIST_FIELDS):
        return None
    return record.array, first_of(tidy_keys(record.value), SESSION_FIELDS)


def _read_conversation(value: Any, zone: tzinfo) -> Iterator[FileMessage]:
    about = {"messages": value} if isinstance(value, list) else tidy_keys(expect(value, dict, "a conversation"))
    if "mapping" in about:
        yield from read_chatgpt(about, zone)
    elif "chat_messages" in about:
        yield from read_claude(about, zone)
    elif field := next((field for field in _LIST_FIELDS if field in about), None):
        items = expect(about[field], list, f"`{field}`")
        if (field == "messages" and isinstance(value, dict)) or any(map(is_message, items)):
            yield from read_list(((f"message {number}", item) for number, item in enumerate(items, 1)), about, zone)
        else:
            yield from _read_wrapped(items, zone)
    elif about:
        raise UnreadableFile(
            "expected `messages`, `conversations`, `mapping` or `chat_messages`, or a message's `role`"
        )


def _read_wrapped(conversations: list[Any], zone: tzinfo) -> Iterator[FileMessage]:
    for number, conversation in enumerate(conversations, 1):
        try:
            yield from _read_conversation(conversation, zone)
        except UnreadableFile as error:
            raise error.within(f"entry {number}") from None
