"""Fitting recalled items into a budget of tokens, as dated lines inside one frame."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass
from datetime import tzinfo
from enum import Enum

from blobs.returned import CLOSING, OPENING
from memobase.text import one_line
from memobase.tokens import clip, count_tokens
from profiles.recall.found import Found
from profiles.recall.passages import excerpt

_FRAME_TAG = re.compile(r"(?i)<(?= ?/? ?memory\b)")
_SHORTEST_EXCERPT_TOKENS = 24


class Section(Enum):
    """In the order shown: a heading, and the share of the budget that it has before any may take what is left."""

    PERSONA = ("Who they are", 0.2)
    FACTS = ("Facts", 0.2)
    MEMORIES = ("Memories", 0.25)
    SESSION = ("This session so far", 0.1)
    MESSAGES = ("What was said", 0.25)

    def __init__(self, title: str, share: float) -> None:
        self.heading, self.share = f"## {title}\n", share


@dataclass(frozen=True)
class Material:
    # Each section's items, best first.
    sections: dict[Section, list[Found]]
    # The short messages that go with an entry.
    fragments: dict[int, list[Found]]
    # The words of the query, around which a long item is cut.
    asked: Set[str]
    # What the chat already holds, which would only be repeated.
    known: Sequence[str]


def lay_out(material: Material, max_tokens: int, zone: tzinfo) -> tuple[str, int, list[Found]]:
    """The text, its tokens and the items in it."""
    page = _Page(material, max_tokens - count_tokens(OPENING + CLOSING), zone)
    filled = [section for section, items in material.sections.items() if items]
    budget, shares = page.room, sum(section.share for section in filled)
    for section in filled:
        page.fill(section, int(budget * section.share / shares))
    for section in filled:
        page.fill(section, page.room)
    page.lengthen_excerpts()
    # Tokens can merge or split where lines meet, so the sum of the lines is checked against the whole.
    while True:
        text, shown = page.render()
        tokens = count_tokens(text)
        if tokens <= max_tokens:
            return text, tokens, shown
        page.lines.pop()


class _Page:
    def __init__(self, material: Material, room: int, zone: tzinfo) -> None:
        self.material, self.room, self.zone = material, room, zone
        self.lines: list[tuple[Section, Found, str]] = []
        self._seen = {_gist(text) for text in material.known}
        self._entries: set[int] = set()
        self._headed: set[Section] = set()
        self._excerpts: list[int] = []

    def fill(self, section: Section, allowance: int) -> None:
        floor = max(self.room - allowance, 0)
        for item in self.material.sections[section]:
            gist = _gist(f"{item.topic or ''}{item.sub_topic or ''}{item.key or ''} {item.content}")
            if gist in self._seen:
                continue
            heading = 0 if section in self._headed else count_tokens(section.heading)
            room, line = self.room - floor - heading, self._line(item)
            if (cost := count_tokens(line)) > room:
                # The best item of a section is cut rather than passed over.
                if not heading or room < _SHORTEST_EXCERPT_TOKENS:
                    return
                self._excerpts.append(len(self.lines))
                line = self._line(item, room)
                cost = count_tokens(line)
            self._seen.add(gist)
            self._headed.add(section)
            self._add(section, item, line, cost + heading)
            self._add_fragments(section, item)

    def _add_fragments(self, section: Section, item: Found) -> None:
        """A second "yes" is no repeat of the first, so they are told apart by entry. They may overdraw the share."""
        for fragment in self.material.fragments.get(item.entry_id, ()):
            line = self._line(fragment)
            if fragment.entry_id not in self._entries and (cost := count_tokens(line)) <= self.room:
                self._add(section, fragment, line, cost)

    def _add(self, section: Section, item: Found, line: str, cost: int) -> None:
        self.lines.append((section, item, line))
        self._seen.add(_gist(item.content))
        self._entries.add(item.entry_id)
        self.room -= cost

    def lengthen_excerpts(self) -> None:
        """They were cut to their section's share, before it was known what the others would leave."""
        for place in reversed(self._excerpts):
            section, item, line = self.lines[place]
            # One token is spared for the joints, or the whole line might have to go.
            if self.room > 1:
                longer = self._line(item, count_tokens(line) + self.room - 1)
                self.room -= count_tokens(longer) - count_tokens(line)
                self.lines[place] = section, item, longer

    def render(self) -> tuple[str, list[Found]]:
        parts, shown = [], []
        for section in Section:
            lines = [(item, line) for place, item, line in self.lines if place is section]
            if section is Section.MESSAGES:
                lines.sort(key=lambda pair: (pair[0].at, pair[0].entry_id))
            parts += [section.heading, *(line for _, line in lines)] if lines else []
            shown += [item for item, _ in lines]
        return "".join([OPENING, *parts, CLOSING]) if parts else "", shown

    def _line(self, item: Found, tokens: int | None = None) -> str:
        is_summary = item.kind == "summary"
        label = item.speaker or "/".join(filter(None, [item.topic, item.sub_topic, None if is_summary else item.key]))
        said = item.at.astimezone(self.zone).date()
        head = f"{said} {_as_data(label)}: " if label else f"{said} "
        tail = f" (on {item.about})\n" if item.about and item.about != said else "\n"
        text = _as_data(item.content)
        if tokens is None:
            return head + text + tail
        # A portrait says the most at its start.
        asked = frozenset() if item.kind == "persona" else self.material.asked
        head = clip(head, tokens // 2)
        return head + excerpt(text, asked, max(tokens - count_tokens(head + tail) - 1, 1)) + tail


def _as_data(text: str) -> str:
    return _FRAME_TAG.sub("&lt;", one_line(text))


def _gist(text: str) -> str:
    return one_line(text).casefold().rstrip(".!。！")
