"""Fitting recalled items into a budget of tokens, as dated lines inside one frame."""

import re
from collections.abc import Iterable
from datetime import tzinfo
from enum import Enum

from blobs.returned import CLOSING, OPENING
from memobase.text import one_line
from memobase.tokens import clip, count_tokens
from profiles.recall.found import Found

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


def lay_out(
    sections: dict[Section, list[Found]], max_tokens: int, zone: tzinfo, known: Iterable[str] = ()
) -> tuple[str, int, list[Found]]:
    """The text, its tokens and the items in it. Each section's items come best first."""
    page = _Page(max_tokens - count_tokens(OPENING + CLOSING), zone, known)
    filled = {section: items for section, items in sections.items() if items}
    budget, shares = page.room, sum(section.share for section in filled)
    for section, items in filled.items():
        page.fill(section, items, int(budget * section.share / shares))
    for section, items in filled.items():
        page.fill(section, items, page.room)
    # Tokens can merge or split where lines meet, so the sum of the lines is checked against the whole.
    while True:
        text, shown = page.render()
        tokens = count_tokens(text)
        if tokens <= max_tokens:
            return text, tokens, shown
        page.lines.pop()


class _Page:
    def __init__(self, room: int, zone: tzinfo, known: Iterable[str]) -> None:
        self.room, self.zone = room, zone
        self.lines: list[tuple[Section, Found, str]] = []
        self._seen = {_gist(text) for text in known}
        self._headed: set[Section] = set()

    def fill(self, section: Section, items: list[Found], allowance: int) -> None:
        for item in items:
            heading = 0 if section in self._headed else count_tokens(section.heading)
            room = min(allowance, self.room) - heading
            gist = _gist(f"{item.topic or ''}{item.sub_topic or ''}{item.key or ''} {item.content}")
            if gist in self._seen:
                continue
            line = self._line(item)
            cost = count_tokens(line)
            if cost > room:
                # The best item of a section is cut rather than passed over.
                if not heading or room < _SHORTEST_EXCERPT_TOKENS:
                    return
                line = clip(line, room - 2).rstrip() + "…\n"
                cost = count_tokens(line)
            self.lines.append((section, item, line))
            self._seen |= {gist, _gist(item.content)}
            self._headed.add(section)
            allowance, self.room = allowance - cost - heading, self.room - cost - heading

    def render(self) -> tuple[str, list[Found]]:
        parts, shown = [], []
        for section in Section:
            lines = [(item, line) for place, item, line in self.lines if place is section]
            if section is Section.MESSAGES:
                lines.sort(key=lambda pair: (pair[0].at, pair[0].entry_id))
            parts += [section.heading, *(line for _, line in lines)] if lines else []
            shown += [item for item, _ in lines]
        return "".join([OPENING, *parts, CLOSING]) if parts else "", shown

    def _line(self, item: Found) -> str:
        is_summary = item.kind == "summary"
        label = item.speaker or "/".join(filter(None, [item.topic, item.sub_topic, None if is_summary else item.key]))
        said = item.at.astimezone(self.zone).date()
        about = f" (on {item.about})" if item.about and item.about != said else ""
        text = one_line(f"{label}: {item.content}" if label else item.content)
        return f"{said} {_FRAME_TAG.sub('&lt;', text)}{about}\n"


def _gist(text: str) -> str:
    return one_line(text).casefold().rstrip(".!。！")
