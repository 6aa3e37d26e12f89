"""Finding the days that a text speaks of: "yesterday", "in May 2023", "上周"."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from memobase.text import lower_keeping_offsets
from profiles.recall import time_readers as read
from profiles.recall.time_phrases import (
    COUNTS,
    FIXED,
    MONTHS,
    SEASONS,
    TENS,
    UNITS,
    WEEKDAY_NUMBERS,
    WEEKDAYS,
)
from profiles.recall.time_readers import Days, Reader, any_of


@dataclass(frozen=True)
class Mention:
    start: int
    end: int
    # What it may mean, likeliest first: "in May" has a reading for each year, and 03/04/2024 has two.
    readings: list[Days]
    relative: bool
    # False for a weekday with no word to say which week's.
    is_definite: bool = True


def mentions(text: str, today: date) -> list[Mention]:
    """Each mention of time in a text that was said on `today`, in order. Of two that overlap the longer one counts."""
    return list(each_mention(text, today))


def each_mention(text: str, today: date) -> Iterator[Mention]:
    lowered = lower_keeping_offsets(text).translate(_PLAIN_DIGITS)
    for start, end in _hinted_stretches(lowered):
        # Cut short, "in market" would be a month.
        rest_of_word = _REST_OF_WORD.findall(lowered, end, end + _LONGEST_PHRASE)[0]
        yield from _mentions_between(lowered, start, end + len(rest_of_word), today)


def _hinted_stretches(text: str) -> Iterator[tuple[int, int]]:
    start = end = 0
    hints = (hint.span() for letters, pattern in _HINTS if letters in text for hint in pattern.finditer(text))
    for hint_start, hint_end in sorted(hints):
        if hint_start - _LONGEST_PHRASE > end:
            if end:
                yield start, end
            start = hint_start - _LONGEST_PHRASE
        end = max(end, hint_end + _LONGEST_PHRASE)
    if end:
        yield start, end


def _mentions_between(text: str, start: int, end: int, today: date) -> list[Mention]:
    found = []
    for clue, rules, relative in _RULES:
        if not clue.search(text, start, end):
            continue
        for match, reader in ((match, reader) for rule, reader in rules for match in rule.finditer(text, start, end)):
            with suppress(ValueError, OverflowError):  # 31 February, or a day beyond the calendar.
                if readings := reader(match, today):
                    found.append(
                        Mention(match.start(), match.end(), readings, relative, reader is not read.bare_weekday)
                    )
    # In "Tuesday, 8 May" the weekday adds nothing, and by itself it would mean this week's.
    edges = {place for mention in found if mention.is_definite for place in (mention.start, mention.end)}
    found = [mention for mention in found if mention.is_definite or not _touches(mention, edges)]
    kept: list[Mention] = []
    for mention in sorted(found, key=lambda mention: (mention.start, -mention.end)):
        if not kept or mention.start >= kept[-1].end:
            kept.append(mention)
    return kept


def _touches(mention: Mention, edges: set[int]) -> bool:
    """With at most a word such as "before" between them."""
    return any(mention.end + gap in edges or mention.start - gap in edges for gap in range(len(" before ") + 1))


_PLAIN_DIGITS = str.maketrans("０１２３４５６７８９’", "0123456789'")
_MONTH = rf"(?P<month>{any_of(MONTHS)}|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\b\.?"
_YEAR = r"(?P<year>(?:19|20)\d\d)(?!\d)"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?\b"
_HAN_NUMBER = "[二三四五六七八九]?十[一二三四五六七八九]?|[一二三四五六七八九]"
_COMPOUND = rf"(?:{any_of(TENS)})(?:[- ](?:one|two|three|four|five|six|seven|eight|nine))?"
_COUNT = rf"(?<![十百千零])(?:a )?(?P<count>\d{{1,3}}|{_HAN_NUMBER}|{_COMPOUND}|{any_of(COUNTS)})(?: of)? ?[个個ヶか]?"
_UNIT = rf"(?P<unit>day|weekend|week|month|year|{any_of(UNITS)})(?:s|間)?"
_DIRECTION = "last|past|previous|this|next|coming"
_HAN_MONTH = rf"(?P<month>[01]?\d|{_HAN_NUMBER}) ?[月월](?: ?(?P<day>[0-3]?\d|{_HAN_NUMBER}) ?[日号號일])?"
# Not \b, because a Latin word or a number may touch unspaced text.
_START, _END = r"(?<![a-z0-9_])", r"(?![a-z0-9_])"
_SPACED = [phrase for phrase in FIXED if phrase[0] < "\u0e00"]
_WEEKDAY = rf"(?P<name>{any_of(WEEKDAYS)})"
_SEASON_OR_MONTH = rf"(?P<name>{any_of([*SEASONS, *MONTHS])})"
# The last character may start a word instead: 一周三次, 这周天气, 上周一直.
_NO_WORD = "(?![次遍气氣]|(?<=一)[直共])"
_DATE_CUE = "(?:(?P<cue>on|by|until|till|due|from|since|before|after) )?"
_NO_FRACTION = r"(?![\d/%\"]|[.,]\d| ?(?:of|inch|inches|cups?|tsp|tbsp|stars?|points?)\b)"

# Each group of rules runs only on a text that holds its clue.
_ANY_MONTH, _UNSPACED = any_of(name[:3] for name in MONTHS), "[\u0e00-\ud7ff]"
_ABSOLUTE: dict[str, list[tuple[str, Reader]]] = {
    r"\d[-/.]\d": [
        (rf"{_START}{_YEAR}[-/.](?P<month>[01]?\d)[-/.](?P<day>[0-3]?\d)(?!\d)", read.calendar_date),
        (rf"{_START}([0-3]?\d)([-/.])([0-3]?\d)\2{_YEAR}", read.day_and_month_in_either_order),
        (rf"{_START}(?<![-/.]){_YEAR}[-/](?P<month>0[1-9]|1[0-2]){_END}(?![-/.]\d)", read.calendar_date),
        (rf"{_START}(?<![-/.])(?P<month>0?[1-9]|1[0-2])/{_YEAR}", read.calendar_date),
        (
            rf"{_START}{_DATE_CUE}(?<![/.])(?P<one>[0-3]?\d)/(?P<other>[0-3]?\d){_END}{_NO_FRACTION}",
            read.date_without_year,
        ),
    ],
    _ANY_MONTH: [
        (rf"{_START}{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?", read.calendar_date),
        (rf"{_START}{_MONTH} (?:the )?{_DAY}(?:,? ?{_YEAR})?", read.calendar_date),
        (rf"{_START}{_MONTH},? (?:of )?{_YEAR}", read.calendar_date),
        (rf"{_START}(?:in|during|of|since|early|mid|late)[ -]{_MONTH}(?!,? (?:of |the )?\d|')", read.calendar_date),
    ],
    "19|20": [
        (rf"{_START}(?:in|during|of|since|early|mid|late|year)[ -]{_YEAR}(?![-/.]\d)", read.calendar_date),
        (rf"{_START}(?P<name>{any_of(SEASONS)}),? (?:of )?{_YEAR}", read.part_of_year),
    ],
    _UNSPACED: [
        (rf"(?<!\d){_YEAR} ?[年년] ?(?:{_HAN_MONTH})?", read.calendar_date),
        (rf"(?<!\d)(?P<year>去年|今年|明年)?{_HAN_MONTH}", read.calendar_date),
    ],
}
_RELATIVE: dict[str, list[tuple[str, Reader]]] = {
    "": [(rf"\b(?:{any_of(_SPACED)})\b|{any_of(FIXED.keys() - _SPACED)}", read.fixed)],
    f"day|week|month|year|{_UNSPACED}": [
        (rf"{_START}({_DIRECTION}) (weekend|week|month|year){_END}(?! of)", read.adjacent_unit),
        (rf"{_START}{_COUNT}{_UNIT}(?: ago\b| back\b| from now\b|[以之]?[前后後])", read.distance),
        (rf"{_START}in {_COUNT}{_UNIT}{_END}", read.distance),
        (rf"{_START}(?P<direction>last|past|next|coming|最近|过去|過去) ?{_COUNT}{_UNIT}{_END}", read.stretch),
    ],
    "[nsi]day|urday": [
        (rf"{_START}({_DIRECTION}) {_WEEKDAY}{_END}", read.adjacent_weekday),
        (rf"{_START}{_WEEKDAY},? (?:of )?(?P<direction>{_DIRECTION}) week{_END}", read.weekday_of_week),
        (rf"{_START}(?P<direction>{_DIRECTION}) week,? (?:on )?{_WEEKDAY}{_END}", read.weekday_of_week),
        (rf"{_START}(?:on )?{_WEEKDAY}{_END}", read.bare_weekday),
    ],
    _UNSPACED: [
        (rf"(?<![\d一两兩几幾])(?P<name>{any_of(WEEKDAY_NUMBERS.keys() - WEEKDAYS)}){_NO_WORD}", read.bare_weekday),
        (rf"([上下这這本])[个個]?(?:周|週|星期|礼拜|禮拜)([一二三四五六日天]){_NO_WORD}", read.chinese_weekday),
    ],
    _DIRECTION: [(rf"{_START}(?P<direction>{_DIRECTION}) {_SEASON_OR_MONTH}{_END}(?<!this may)", read.part_of_year)],
}
_RULES = [
    (re.compile(clue), [(re.compile(pattern), reader) for pattern, reader in rules], groups is _RELATIVE)
    for groups in (_ABSOLUTE, _RELATIVE)
    for clue, rules in groups.items()
]
_LONGEST_PHRASE, _REST_OF_WORD = 40, re.compile(r"\w*")
# Every phrase holds one of these, so the rules need look only around them. Each pattern comes with letters that it
# needs: looking for those one by one is several times quicker than one pattern of them all.
_HINT_WORDS = ["day", "night", "week", "month", "year", "morning", "noon", "evening", *MONTHS, *SEASONS]
_HINT_WORDS += [phrase for phrase in _SPACED if not any(word in phrase for word in _HINT_WORDS)]
_HINTS = [
    ("", re.compile(r"[\d\u0400-\ud7ff]+")),
    *((word, re.compile(word)) for word in _HINT_WORDS),
    *((name, re.compile(rf"{name}\b")) for name in [*(month[:3] for month in MONTHS), "sept"]),
]
