"""Finding the days that a text speaks of: "yesterday", "in May 2023", "上周"."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta

from dateutil.relativedelta import relativedelta

from profiles.recall.time_phrases import COUNTS, DIRECTIONS, FIXED, MONTHS, SEASONS, TENS, UNITS, WEEKDAYS

# The first day, and the day after the last.
Days = tuple[date, date]
Reader = Callable[[re.Match[str], date], list[Days]]

# A date without a year may mean any year that a history is likely to cover.
_YEARS_BACK = 10


@dataclass(frozen=True)
class Mention:
    start: int
    end: int
    # What it may mean, likeliest first: "in May" has a reading for each year, and 03/04/2024 has two.
    readings: list[Days]
    relative: bool


def mentions(text: str, today: date) -> list[Mention]:
    """Each mention of time in a text that was said on `today`, in order. Of two that overlap the longer one counts."""
    # "İ" is the one letter whose lower case is longer, which would shift the offsets.
    lowered = text.replace("İ", "i").lower().translate(_PLAIN_DIGITS)
    if not _HINT.search(lowered):
        return []
    found = []
    for pattern, read, relative in _RULES:
        for match in pattern.finditer(lowered):
            with suppress(ValueError, OverflowError):  # 31 February, or a day beyond the calendar.
                if readings := read(match, today):
                    found.append(Mention(match.start(), match.end(), readings, relative))
    kept: list[Mention] = []
    for mention in sorted(found, key=lambda mention: (mention.start, -mention.end)):
        if not kept or mention.start >= kept[-1].end:
            kept.append(mention)
    return kept


def _shift(day: date, unit: str, count: int) -> date:
    months = {"month": 1, "year": 12}.get(unit)
    return day + (relativedelta(months=months * count) if months else timedelta(count * (1 if unit == "day" else 7)))


def _whole(unit: str, offset: int, today: date) -> Days:
    """The day, week, weekend, month or year that lies `offset` of them from today's."""
    monday = today - timedelta(today.weekday())
    firsts = {"day": today, "month": today.replace(day=1), "year": today.replace(month=1, day=1)}
    first = _shift(firsts.get(unit, monday), unit, offset)
    return first + timedelta(5 if unit == "weekend" else 0), _shift(first, unit, 1)


def _count(word: str) -> int:
    if word.isdecimal():
        return int(word)
    tens, ten, ones = word.partition("十")
    if ten:
        return 10 * COUNTS.get(tens, 1) + COUNTS.get(ones, 0)
    return sum(TENS.get(part) or COUNTS[part] for part in re.split("[- ]", word))


def _month(word: str) -> int:
    return [name[:3] for name in MONTHS].index(word[:3]) + 1 if word.isascii() and word.isalpha() else _count(word)


def _years(written: str | None, today: date) -> Iterable[int]:
    if not written:
        return range(today.year - _YEARS_BACK, today.year + 2)
    return [today.year + FIXED[written][1] if written in FIXED else int(written)]


def _nearest_first(readings: list[Days], today: date) -> list[Days]:
    return sorted(readings, key=lambda days: max(days[0] - today, today - days[1]))


def _calendar_date(match: re.Match[str], today: date) -> list[Days]:
    fields = match.groupdict()
    unit = "day" if fields.get("day") else "month" if fields.get("month") else "year"
    readings = []
    for year in _years(fields.get("year"), today):
        with suppress(ValueError):
            first = date(year, _month(fields.get("month") or "1"), _count(fields.get("day") or "1"))
            readings.append(_whole(unit, 0, first))
    return _nearest_first(readings, today)


def _day_and_month_in_either_order(match: re.Match[str], today: date) -> list[Days]:
    one, other, year = int(match[1]), int(match[3]), int(match[4])
    orders = [(one, other)] if match[2] == "." and other <= 12 else [(one, other), (other, one)]
    return [_whole("day", 0, date(year, month, day)) for day, month in orders if month <= 12]


def _fixed(match: re.Match[str], today: date) -> list[Days]:
    return [_whole(*FIXED[match[0]], today)]


def _adjacent_unit(match: re.Match[str], today: date) -> list[Days]:
    if match[1] == "past" and match[2] != "weekend":
        return [(_shift(today, match[2], -1), today + timedelta(1))]
    return [_whole(match[2], DIRECTIONS[match[1]], today)]


def _distance(match: re.Match[str], today: date) -> list[Days]:
    unit, count = UNITS.get(match["unit"], match["unit"]), _count(match["count"])
    return [_whole(unit, -count if match[0].endswith(("ago", "back", "前")) else count, today)]


def _stretch(match: re.Match[str], today: date) -> list[Days]:
    unit, count = UNITS.get(match["unit"], match["unit"]), _count(match["count"])
    first, last = sorted([today, _shift(today, unit, count * DIRECTIONS.get(match["direction"], -1))])
    return [(first, last + timedelta(1))]


def _weekday(match: re.Match[str], today: date) -> list[Days]:
    weekday, direction = WEEKDAYS.index(match[2][:3] + match[3]), DIRECTIONS.get(match[1])
    ahead, behind = (weekday - today.weekday()) % 7, (today.weekday() - weekday) % 7
    offsets = {-1: [-(behind or 7)], 1: [ahead or 7], 0: [weekday - today.weekday()], None: [ahead, -behind]}
    return [_whole("day", offset, today) for offset in offsets[direction]]


def _chinese_weekday(match: re.Match[str], today: date) -> list[Days]:
    monday, _ = _whole("week", DIRECTIONS.get(match[1], 0), today)
    return [_whole("day", COUNTS.get(match[2], 7) - 1, monday)]


def _part_of_year(match: re.Match[str], today: date) -> list[Days]:
    fields = match.groupdict()
    month, length = (SEASONS[fields["name"]], 3) if fields["name"] in SEASONS else (_month(fields["name"]), 1)
    firsts = [date(year, month, 1) for year in _years(fields.get("year"), today)]
    readings = _nearest_first([(first, _shift(first, "month", length)) for first in firsts], today)
    if "direction" not in fields:
        return readings
    direction = DIRECTIONS[fields["direction"]]
    return [days for days in readings if not direction or (days[1] <= today if direction < 0 else days[0] > today)][:1]


def _any_of(phrases: Iterable[str]) -> str:
    return "|".join(sorted(phrases, key=len, reverse=True))


_PLAIN_DIGITS = str.maketrans("０１２３４５６７８９’", "0123456789'")
_MONTH = rf"(?P<month>{_any_of(MONTHS)}|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\b\.?"
_YEAR = r"(?P<year>(?:19|20)\d\d)(?!\d)"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?\b"
_HAN_NUMBER = "[二三四五六七八九]?十[一二三四五六七八九]?|[一二三四五六七八九]"
_COMPOUND = rf"(?:{_any_of(TENS)})(?:[- ](?:one|two|three|four|five|six|seven|eight|nine))?"
_COUNT = rf"(?<![十百千零])(?:a )?(?P<count>\d{{1,3}}|{_HAN_NUMBER}|{_COMPOUND}|{_any_of(COUNTS)})(?: of)? ?[个個ヶか]?"
_UNIT = rf"(?P<unit>day|weekend|week|month|year|{_any_of(UNITS)})(?:s|間)?"
_DIRECTION = "last|past|previous|this|next|coming"
_HAN_MONTH = rf"(?P<month>[01]?\d|{_HAN_NUMBER}) ?[月월](?: ?(?P<day>[0-3]?\d|{_HAN_NUMBER}) ?[日号號일])?"
# Not \b, because a Latin word or a number may touch unspaced text.
_START, _END = r"(?<![a-z0-9_])", r"(?![a-z0-9_])"
_SPACED = [phrase for phrase in FIXED if phrase[0] < "\u0e00"]

_ABSOLUTE: list[tuple[str, Reader]] = [
    (rf"{_START}{_YEAR}[-/.](?P<month>[01]?\d)[-/.](?P<day>[0-3]?\d)(?!\d)", _calendar_date),
    (rf"{_START}([0-3]?\d)([-/.])([0-3]?\d)\2{_YEAR}", _day_and_month_in_either_order),
    (rf"{_START}{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?", _calendar_date),
    (rf"{_START}{_MONTH} (?:the )?{_DAY}(?:,? ?{_YEAR})?", _calendar_date),
    (rf"{_START}{_MONTH},? (?:of )?{_YEAR}", _calendar_date),
    (rf"{_START}(?:in|during|of|since|early|mid|late)[ -]{_MONTH}(?!,? (?:of |the )?\d|')", _calendar_date),
    (rf"{_START}(?:in|during|of|since|early|mid|late|year)[ -]{_YEAR}(?![-/.]\d)", _calendar_date),
    (rf"{_START}(?P<name>{_any_of(SEASONS)}),? (?:of )?{_YEAR}", _part_of_year),
    (rf"(?<!\d){_YEAR} ?[年년] ?(?:{_HAN_MONTH})?", _calendar_date),
    (rf"(?<!\d)(?P<year>去年|今年|明年)?{_HAN_MONTH}", _calendar_date),
]
_RELATIVE: list[tuple[str, Reader]] = [
    (rf"\b(?:{_any_of(_SPACED)})\b|{_any_of(FIXED.keys() - _SPACED)}", _fixed),
    (rf"{_START}({_DIRECTION}) (weekend|week|month|year){_END}(?! of)", _adjacent_unit),
    (rf"{_START}{_COUNT}{_UNIT}(?: ago\b| back\b| from now\b|[以之]?[前后後])", _distance),
    (rf"{_START}in {_COUNT}{_UNIT}{_END}", _distance),
    (rf"{_START}(?P<direction>last|past|next|coming|最近|过去|過去) ?{_COUNT}{_UNIT}{_END}", _stretch),
    (rf"{_START}({_DIRECTION}|on) ({_any_of(name[:3] for name in WEEKDAYS)})([a-z]*day){_END}", _weekday),
    (r"([上下这這本])[个個]?(?:周|週|星期|礼拜|禮拜)([一二三四五六日天])", _chinese_weekday),
    (
        rf"{_START}(?P<direction>{_DIRECTION}) (?P<name>{_any_of([*SEASONS, *MONTHS])}){_END}(?<!this may)",
        _part_of_year,
    ),
]
_RULES = [
    (re.compile(pattern), read, rules is _RELATIVE) for rules in (_ABSOLUTE, _RELATIVE) for pattern, read in rules
]
# One cheap look spares most texts all of the rules.
_HINT = re.compile(
    r"[\d\u0400-\ud7ff]|day|night|week|month|year|morning|noon|evening|"
    + _any_of([*MONTHS, *SEASONS, *_SPACED])
    + rf"|\b(?:{_any_of(name[:3] for name in MONTHS)}|sept)\b"
)
