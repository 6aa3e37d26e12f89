"""Text and Markdown notes: each paragraph or list item is something the user said, under its heading."""

import re
from collections.abc import Iterator
from datetime import datetime, tzinfo
from pathlib import PurePath
from typing import TextIO

import yaml
from markdown_it import MarkdownIt

from blobs.readers.shapes import FileMessage, UnreadableFile, fingerprint
from blobs.readers.times import read_time

MAX_NOTE_CHARS = 5_000_000
_MAX_HEADING_CHARS = 200
_FRONT_MATTER = re.compile(r"\s*+---[ \t]*\n(.{0,10000}?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-/._年](\d\d?)[-/._月](\d\d?)(?!\d)")
_MARKDOWN = MarkdownIt().disable(["inline", "reference", "text_join"])
_LISTS = ("bullet_list_open", "ordered_list_open")


def read_notes(stream: TextIO, name: str, zone: tzinfo) -> Iterator[FileMessage]:
    text = stream.read(MAX_NOTE_CHARS + 1)
    if len(text) > MAX_NOTE_CHARS:
        raise UnreadableFile(f"a note may have {MAX_NOTE_CHARS:,} characters at most; split it into several files")
    if text.count("\0") > 10 + len(text) // 1000:  # A stray one is harmless.
        raise UnreadableFile("this is not a text file")
    stem = PurePath(name).stem
    front, text = _split_front_matter(text)
    title = front.get("title", "")
    # A date holds for a heading's sub-sections too, so each open heading keeps its level and time.
    dates = [(0, read_time(front.get("date") or front.get("created"), zone) or _date_in(stem, zone))]
    heading = title
    blocks = list(_blocks(text))
    for (level, block), (next_level, _) in zip(blocks, [*blocks[1:], (1, "")], strict=False):
        if level:
            dates = [(outer, at) for outer, at in dates if outer < level]
            dates.append((level, _date_in(block, zone) or dates[-1][1]))
            heading = block if len(block) <= _MAX_HEADING_CHARS else ""
            if heading and not next_level:
                continue
        content = f"{heading}\n{block}" if heading and not level else block
        at = dates[-1][1]
        # Not its position or file, so that neither a new paragraph above nor a renamed file repeats a note.
        known_by = fingerprint("note", content.split(), at and at.date().isoformat())
        yield FileMessage(known_by, f"notes:{stem}", {"role": "user", "content": content}, at, title or stem)


def _split_front_matter(text: str) -> tuple[dict[str, str], str]:
    found = _FRONT_MATTER.match(text)
    try:
        fields = yaml.load(found[1], yaml.BaseLoader) if found else None  # noqa: S506 - BaseLoader makes only strings.
    except (yaml.YAMLError, RecursionError):
        fields = None
    if not found or not isinstance(fields, dict):
        return {}, text  # Prose between two rules.
    return {key.lower(): value for key, value in fields.items() if isinstance(value, str)}, text[found.end() :]


def _blocks(text: str) -> Iterator[tuple[int, str]]:
    """Yield each heading with its level, and each other block or top-level list item with level 0."""
    lines = text.split("\n")
    tokens = _MARKDOWN.parse(text)
    for position, token in enumerate(tokens):
        outermost = token.level == 0 or (token.level == 1 and token.type == "list_item_open")
        if not token.map or not outermost or token.type in _LISTS:
            continue
        if token.type == "heading_open":
            level, block = int(token.tag[1]), tokens[position + 1].content
        else:
            level, block = 0, "\n".join(line.rstrip() for line in lines[token.map[0] : token.map[1]]).strip()
        if block.strip("-*_ \n\x1a"):
            yield level, block


def _date_in(label: str, zone: tzinfo) -> datetime | None:
    found = _DATE.search(label)
    try:
        return datetime(int(found[1]), int(found[2]), int(found[3]), tzinfo=zone) if found else None
    except ValueError:
        return None  # A version such as 2024.13.1.
