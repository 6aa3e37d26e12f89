"""What each kind of time phrase means. periods.py has the patterns that these functions are given matches of."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, timedelta

from dateutil.relativedelta import relativedelta

from profiles.recall.english import BASE_FORMS
from profiles.recall.time_phrases import (
    COUNTS,
    DIRECTIONS,
    FIXED,
    MONTHS,
    SEASONS,
    TENS,
    UNITS,
    WEEKDAY_NUMBERS,
    WEEKDAYS,
)

# The first day, and the day after the last.
Days = tuple[date, date]
Reader = Callable[[re.Match[str], date], list[Days]]

# A date without a year may mean any year that a history is likely to cover.
_YEARS_BACK = 10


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


def calendar_date(match: re.Match[str], today: date) -> list[Days]:
    fields = match.groupdict()
    unit = "day" if fields.get("day") else "month" if fields.get("month") else "year"
    readings = []
    for year in _years(fields.get("year"), today):
        with suppress(ValueError):
            first = date(year, _month(fields.get("month") or "1"), _count(fields.get("day") or "1"))
            readings.append(_whole(unit, 0, first))
    return _nearest_first(readings, today)


def day_and_month_in_either_order(match: re.Match[str], today: date) -> list[Days]:
    one, other, year = int(match[1]), int(match[3]), int(match[4])
    orders = [(one, other)] if match[2] == "." and other <= 12 else [(one, other), (other, one)]
    return [_whole("day", 0, date(year, month, day)) for day, month in orders if month <= 12]


def date_without_year(match: re.Match[str], today: date) -> list[Days]:
    """12/30 can only be a date. 3/4 may be a fraction or a score, so it needs a word such as "on", or a zero."""
    one, other = int(match["one"]), int(match["other"])
    is_padded = match["one"][0] == "0" or match["other"][0] == "0"
    if not (match["cue"] or is_padded or max(one, other) > 12) or ((one, other) == (24, 7) and not match["cue"]):
        return []
    readings = []
    for month, day in dict.fromkeys([(one, other), (other, one)]):
        for year in _years(None, today):
            with suppress(ValueError):
                readings.append(_whole("day", 0, date(year, month, day)))
    return _nearest_first(readings, today)


def fixed(match: re.Match[str], today: date) -> list[Days]:
    return [_whole(*FIXED[match[0]], today)]


def adjacent_unit(match: re.Match[str], today: date) -> list[Days]:
    if match[1] == "past" and match[2] != "weekend":
        return [(_shift(today, match[2], -1), today + timedelta(1))]
    return [_whole(match[2], DIRECTIONS[match[1]], today)]


def distance(match: re.Match[str], today: date) -> list[Days]:
    unit, count = UNITS.get(match["unit"], match["unit"]), _count(match["count"])
    return [_whole(unit, -count if match[0].endswith(("ago", "back", "前")) else count, today)]


def stretch(match: re.Match[str], today: date) -> list[Days]:
    unit, count = UNITS.get(match["unit"], match["unit"]), _count(match["count"])
    first, last = sorted([today, _shift(today, unit, count * DIRECTIONS.get(match["direction"], -1))])
    return [(first, last + timedelta(1))]


def adjacent_weekday(match: re.Match[str], today: date) -> list[Days]:
    weekday, direction = WEEKDAYS.index(match[2]), DIRECTIONS[match[1]]
    ahead, behind = (weekday - today.weekday()) % 7, (today.weekday() - weekday) % 7
    return [_whole("day", {-1: -(behind or 7), 1: ahead or 7, 0: weekday - today.weekday()}[direction], today)]


def weekday_of_week(match: re.Match[str], today: date) -> list[Days]:
    monday, _ = _whole("week", DIRECTIONS[match["direction"]], today)
    return [_whole("day", WEEKDAYS.index(match["name"]), monday)]


def bare_weekday(match: re.Match[str], today: date) -> list[Days]:
    """The coming one and the last, the last first if its sentence is in the past tense."""
    before = match.string[max(match.start() - _SENTENCE_REACH, 0) : match.start()]
    if _HABIT.search(before):
        return []
    weekday = WEEKDAY_NUMBERS[match["name"]]
    offsets = [(weekday - today.weekday()) % 7, -((today.weekday() - weekday) % 7)]
    after = match.string[match.end() : match.end() + _SENTENCE_REACH]
    sentence = f"{_SENTENCE_END.split(before)[-1]} {_SENTENCE_END.split(after)[0]}"
    if _PAST_TENSE.search(sentence) and not _AHEAD.search(before):
        offsets.reverse()
    return [_whole("day", offset, today) for offset in dict.fromkeys(offsets)]


def chinese_weekday(match: re.Match[str], today: date) -> list[Days]:
    monday, _ = _whole("week", DIRECTIONS.get(match[1], 0), today)
    return [_whole("day", COUNTS.get(match[2], 7) - 1, monday)]


def part_of_year(match: re.Match[str], today: date) -> list[Days]:
    fields = match.groupdict()
    month, length = (SEASONS[fields["name"]], 3) if fields["name"] in SEASONS else (_month(fields["name"]), 1)
    firsts = [date(year, month, 1) for year in _years(fields.get("year"), today)]
    readings = _nearest_first([(first, _shift(first, "month", length)) for first in firsts], today)
    if "direction" not in fields:
        return readings
    direction = DIRECTIONS[fields["direction"]]
    return [days for days in readings if not direction or (days[1] <= today if direction < 0 else days[0] > today)][:1]


def any_of(phrases: Iterable[str]) -> str:
    return "|".join(sorted(phrases, key=len, reverse=True))


_SENTENCE_REACH, _SENTENCE_END = 60, re.compile(r"[.!?\n。！？]")
_PAST_TENSE = re.compile(
    rf"\b(?:was|were|did|had|[a-z]{{2,}}[a-df-z]ed|{any_of(BASE_FORMS)})\b|[了过過]|ました|었|았|했"
)
# "We booked it for Friday" is in the past tense, and its Friday is not.
_AHEAD = re.compile(r"(?:\b(?:for|until|till|by|to|due) |[到在至成])$|(?:\b(?:will|is|are)|'ll)\b[^.!?]*$")
_HABIT = re.compile(r"(?:\b(?:every|each|every other) |每个?|每逢|毎週|매주 ?)$")
