"""A cheap check that a memory's words come from the user. It compares words, so it cannot judge their sense."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import regex

from memobase.conf import config
from profiles.distill import wording
from profiles.distill.prompt import Line
from profiles.distill.reply import Operation
from profiles.models import Memory
from profiles.recall.time_phrases import MONTHS, WEEKDAYS
from profiles.recall.words import UNSPACED, telling_words, words

# Low, because a model that words a fact in its own way must pass.
MIN_SHARE = 0.25
# What a model adds to any fact, and the words of the dates that it works out.
_FRAMING = frozenset(
    words("user name named like love enjoy prefer want plan currently person speaker 用户 喜欢 年 月 日")
    + words(" ".join([*MONTHS, *WEEKDAYS]))
)
_DATE = regex.compile(r"\d{4}(?:[-/年]\d\d?(?:[-/月]\d\d?)?)?|\b\d\d?(?:st|nd|rd|th)\b")
_NAME = regex.compile(r"(?<=[\p{Ll},] )\p{Lu}\p{Ll}{2,}")
_POINTS_BACK = regex.compile(r"(?i)\b(?:it|that|those|them|this|one|both|first|second|third|last)\b|[这那它第]")
_OTHER_SCRIPT = regex.compile(rf"(?V1)[{UNSPACED}]|[\p{{L}}--\p{{Latin}}]")
_ENGLISH = regex.compile(r"(?i)\b(?:i|my|the|is|are|am|and|to|of|we|you|it|with|for|at|has|have|user|yes)\b")
_EXCERPT_CHARACTERS = 20_000


def _language(text: str) -> str:
    """Only as exact as is needed to notice a translation."""
    return "other script" if _OTHER_SCRIPT.search(text) else "english" if _ENGLISH.search(text) else "unknown"


@dataclass
class Evidence:
    """One call's prompt."""

    lines: Sequence[Line]
    known: Sequence[Memory]
    # The project asks for memories in this language, whatever the chat's.
    language: str | None = None

    @cached_property
    def everything(self) -> set[str]:
        said = [f"{line.message.speaker} {line.text}" for line in self.lines]
        return {word for text in [*said, *(memory.content for memory in self.known)] for word in words(text)}

    @cached_property
    def adopted(self) -> dict[int, set[str]]:
        """For each of the user's lines, its words, and those of the line before if it takes them up."""
        found = {}
        for number, line in enumerate(self.lines, 1):
            if line.message.role == "user":
                before = self.lines[number - 2].text if number > 1 else ""
                text = f"{line.text} {before}" if _takes_up(line.text, before) else line.text
                found[number] = set(words(text))
        return found

    def sources_of(self, operation: Operation, target: Memory | None) -> list[int]:
        """The lines that support it: the cited ones, or a line that was meant. Empty if none does."""
        cited, old_words = operation.cited, target.content if target else ""
        # "I sold it" shares no word with what it ends.
        if not config.grounding_check or operation.op == "retract":
            return cited
        if operation.op == "confirm":
            return self._supporting(old_words, cited, builds_on="")
        return self._supporting(operation.text or "", cited, builds_on=old_words)

    def _supporting(self, text: str, cited: Sequence[int], builds_on: str) -> list[int]:
        own = [self.lines[number - 1] for number in cited if number in self.adopted]
        if self._is_translated(text, " ".join(line.text for line in own)):
            return list(cited)
        speakers = set(words(" ".join(line.message.speaker for line in self.lines)))
        claim = set(telling_words(_DATE.sub(" ", text))) - _FRAMING - speakers
        claim = claim - set(words(builds_on)) or claim
        if not claim:
            return list(cited)

        def share(numbers: Sequence[int]) -> float:
            return len(claim & set().union(*(self.adopted.get(number, ()) for number in numbers))) / len(claim)

        names = set(words(" ".join(_NAME.findall(text)))) & claim
        if names - self.everything and share(cited) < 2 * MIN_SHARE:
            return []
        if share(cited) >= MIN_SHARE:
            return list(cited)
        # Small models miscount lines. Another line has to match much better to be taken for the source.
        meant = max(self.adopted, key=lambda number: share([number]))
        return [meant] if share([meant]) >= 2 * MIN_SHARE else []

    def _is_translated(self, text: str, said: str) -> bool:
        theirs, ours = _language(said[:_EXCERPT_CHARACTERS]), _language(text)
        if ours == "unknown" and theirs != "other script":
            return theirs == "unknown" and self.language == "en"
        return ours != theirs


def _takes_up(reply: str, before: str) -> bool:
    """Whether the reply answers, accepts or points to what was said before it, rather than asking in its turn."""
    parts = wording.sentences(reply)
    if not parts or wording.only_asks(reply) or wording.is_pleasantry(reply):
        return False
    opening = regex.split("[,，]", parts[0])[0]
    return wording.asks_something(before) or wording.is_assent(opening) or bool(_POINTS_BACK.search(parts[0]))
