"""ChatGPT's and Claude's exports: what the user and the assistant said, on the branch that was kept."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

from blobs.readers.shapes import FileMessage, UnreadableFile, expect, fingerprint
from blobs.readers.times import read_time

# ChatGPT brackets its citation markup with private-use characters.
_CITATION = re.compile(" ?\ue200(?:file)?cite\ue202[^\ue200\ue201]*+\ue201")
_ROLES = {"user": "user", "human": "user", "assistant": "assistant", "system": None, "developer": None, "tool": None}


class _Turn(NamedTuple):
    id: str
    role: Any
    text: str
    time: Any


def read_chatgpt(conversation: dict[str, Any], zone: tzinfo) -> Iterator[FileMessage]:
    mapping = expect(conversation["mapping"], dict, "`mapping`")
    nodes = {key: expect(node, dict, "each entry of `mapping`") for key, node in mapping.items()}
    parents = {key: str(node.get("parent")) for key, node in nodes.items()}
    turns = {key: _chatgpt_turn(key, expect(node.get("message"), dict, "`message`")) for key, node in nodes.items()}
    return _messages(
        "chatgpt",
        conversation.get("conversation_id") or conversation.get("id"),
        _kept_branch(turns, parents, conversation.get("current_node"), zone),
        conversation.get("title"),
        read_time(conversation.get("create_time"), zone),
        zone,
    )


def _chatgpt_turn(key: str, message: dict[str, Any]) -> _Turn:
    content = expect(message.get("content"), dict, "`content`")
    hidden = expect(message.get("metadata"), dict, "`metadata`").get("is_visually_hidden_from_conversation")
    for_a_tool = message.get("recipient") not in (None, "", "all")
    # A part that is an object is a picture, a sound or the transcript of one. Reasoning has no parts.
    parts = [] if hidden or for_a_tool else expect(content.get("parts"), list, "`parts`")
    text = _joined(part.get("text") if isinstance(part, dict) else part for part in parts)
    role = expect(message.get("author"), dict, "`author`").get("role")
    return _Turn(key, role, _CITATION.sub("", text), message.get("create_time"))


def read_claude(conversation: dict[str, Any], zone: tzinfo) -> Iterator[FileMessage]:
    turns, parents = {}, {}
    previous = ""
    for position, message in enumerate(_objects(conversation, "chat_messages")):
        key = str(message.get("uuid") or position)
        turns[key] = _Turn(key, message.get("sender"), _claude_text(message), message.get("created_at"))
        # Older exports have no parents: they list one branch in order.
        parents[key] = str(message.get("parent_message_uuid") or previous)
        previous = key
    return _messages(
        "claude",
        conversation.get("uuid"),
        _kept_branch(turns, parents, conversation.get("current_leaf_message_uuid"), zone),
        conversation.get("name"),
        read_time(conversation.get("created_at"), zone),
        zone,
    )


def _claude_text(message: dict[str, Any]) -> str:
    # Where there are blocks, `text` repeats them with reasoning and placeholders for tools mixed in.
    blocks = _objects(message, "content")
    said = [block.get("text") for block in blocks] if blocks else [message.get("text")]
    # Claude turns a long paste into an attachment.
    return _joined(said + [attachment.get("extracted_content") for attachment in _objects(message, "attachments")])


def _objects(holder: dict[str, Any], field: str) -> list[dict[str, Any]]:
    return [expect(item, dict, f"each entry of `{field}`") for item in expect(holder.get(field), list, f"`{field}`")]


def _joined(texts: Iterable[Any]) -> str:
    return "\n\n".join(text for text in texts if expect(text, str, "a message's text").strip())


def _kept_branch(turns: dict[str, _Turn], parents: dict[str, str], current: Any, zone: tzinfo) -> list[_Turn]:
    """Walk back from the message that the app showed last or, if the export does not say, from the newest leaf."""
    key = str(current)
    if turns and key not in turns:
        answered = set(parents.values())
        leaves = [leaf for leaf in reversed(turns) if leaf not in answered] or list(turns)
        key = max(leaves, key=lambda leaf: at.timestamp() if (at := read_time(turns[leaf].time, zone)) else 0)
    branch: dict[str, _Turn] = {}
    while key in turns:
        if key in branch:
            raise UnreadableFile("its messages name each other as parents in a loop")
        branch[key] = turns[key]
        key = parents[key]
    return list(branch.values())[::-1]


def _role(turn: _Turn) -> str | None:
    try:
        return _ROLES[str(turn.role).strip().lower()]
    except KeyError:
        raise UnreadableFile(f"the author of message {turn.id[:40]!r} is none of {', '.join(_ROLES)}") from None


def _messages(
    app: str, chat_id: Any, turns: list[_Turn], title: Any, at: datetime | None, zone: tzinfo
) -> Iterator[FileMessage]:
    spoken = [turn for turn in turns if turn.text and _role(turn)]
    session = f"{app}:{chat_id or fingerprint(spoken[:1])}"
    for turn in spoken:
        at = read_time(turn.time, zone) or at
        body = {"role": _role(turn), "content": turn.text}
        yield FileMessage(fingerprint(session, turn.id), session, body, at, str(title or ""))
