"""Find card numbers, national IDs and phone numbers.

A number is masked when its shape and check digit say what it is, or when the words just before it do.
"""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module

from memobase.masking.cues import AFTER_ESCAPE, named_as

# Shapes are tried only around these runs, so that one date in a long message does not cost a scan for each.
_DIGIT_RUN = re.compile(r"\d(?:(?:[^\w\n,:]{0,2}+\d){5,}+|\d[A-Z]\d\d[A-Z]\d{3})")
_MARGIN = 6
# Full-width digits and typographic spaces and dashes, one character for one, so that positions hold.
_TO_ASCII = str.maketrans(
    {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789+()X-"}
    | dict.fromkeys("\u2010\u2011\u2012\u2013", "-")
    | dict.fromkeys("\u00a0\u2009\u202f\u3000", " ")
)
_CARD_ISSUER = re.compile(
    r"4(?:\d{12}|\d{15}|\d{18})|(?:5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}|35\d{14}|6[0245]\d{14,17}"
)
_DATE_OR_AMOUNT = re.compile(
    r"(?:19|20)\d\d[-./ ]\d\d?[-./ ]\d\d?(?: \d\d?)?|\d\d?[-./ ]\d\d?[-./ ](?:19|20)\d\d(?: \d\d?)?"
    r"|(?:19|20)\d\d-(?:19|20)\d\d|\d{1,3}(?:\.\d{1,3}){3}|\d+\.\d+"
)


def _digits(number: str) -> str:
    return re.sub(r"\D", "", number)


def _passes(check: str) -> Callable[[str], bool]:
    """Validate with a python-stdnum module, imported when a number of its shape is first seen."""
    return lambda number: bool(import_module(f"stdnum.{check}").is_valid(re.sub(r"[ .-]", "", number).upper()))


def _is_card(number: str) -> bool:
    return bool(_CARD_ISSUER.fullmatch(_digits(number))) and _passes("luhn")(number)


def _is_dialable(number: str) -> bool:
    import phonenumbers  # Slow to import, and most processes never meet such a number.

    if re.fullmatch(r"\+\d+\.\d+", number):
        return False
    try:
        parsed = phonenumbers.parse("+" + number.lstrip("(+0"))
    except phonenumbers.NumberParseException:
        return False
    return phonenumbers.is_possible_number_with_reason(parsed) == phonenumbers.ValidationResult.IS_POSSIBLE


def _has_digits(fewest: int, most: int) -> Callable[[str], bool]:
    return lambda number: fewest <= len(_digits(number)) <= most and not _DATE_OR_AMOUNT.fullmatch(number)


@dataclass
class _Shape:
    kind: str
    fewest_digits: int
    pattern: str
    is_valid: Callable[[str], bool] = bool
    needs_name: bool = False
    # Whether the pattern may take in digits that follow the number after a space.
    may_run_on: bool = False

    @cached_property
    def regex(self) -> re.Pattern[str]:
        # Digits that continue a word, a decimal or a longer hyphenated code are part of that.
        starts = r"(?<![0-9A-Za-z_+$€£¥])(?<![0-9a-f]-)(?<![A-Z]-)(?<!\d\.)"
        ends = r"(?![0-9_]|(?!x\d)[A-Za-z]|[.-]\d|-[0-9a-f]{4})"
        return re.compile(f"(?:{starts}|{AFTER_ESCAPE})(?:{self.pattern}){ends}")


_GROUPS = r"\d{1,15}+(?:(?:\)[ -]?|[ ./-]| ?\()\d{1,12}+){0,6}"
_AREA_AND_GROUPS = rf"(?:\((?=\d{{1,5}}\)))?{_GROUPS}"
_BIRTHDAY = r"\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_SHAPES = [
    _Shape("national_id", 17, rf"[1-8]\d{{5}} ?(?:19|20){_BIRTHDAY} ?\d{{3}}[\dXx]", _passes("iso7064.mod_11_2")),
    _Shape("national_id", 9, r"\d{3}-\d\d-\d{4}"),  # United States
    _Shape("national_id", 11, r"\d{3}\.\d{3}\.\d{3}-\d\d", _passes("br.cpf")),
    _Shape("national_id", 7, r"[\dXYZ]\d{7}-?[A-Z]", _passes("es.nif")),
    _Shape("national_id", 7, r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]", _passes("it.codicefiscale")),
    _Shape("national_id", 12, r"(?<!\d )[2-9]\d{3} \d{4} \d{4}(?! \d)", _passes("in_.aadhaar")),
    _Shape("national_id", 13, rf"{_BIRTHDAY}-[1-8]\d{{6}}"),  # South Korea
    _Shape("national_id", 6, r"[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z] ?\d\d ?\d\d ?\d\d ?[A-D]"),  # United Kingdom
    _Shape(
        "card", 13, r"\d{13,19}+|\d{4}([ .-])\d{6}\1\d{4,5}|(?=2[2-7]|[3-6])(?:\d{4}(?: {1,2}|[.-])){3}\d{4}", _is_card
    ),
    _Shape("card", 19, r"\d{4}([ -])(?:\d{4}\1){3}\d{3}", _is_card),
    _Shape("phone", 8, rf"(?:\((?=\+\d{{1,3}}\))\+|\+|00(?=[1-9]\d{{0,2}} )){_GROUPS}", _is_dialable, may_run_on=True),
    _Shape("phone", 10, r"(?:1[ .-]?)?(?:\(\d{3}\)[ -]?\d{3}[ .-]?|[1-9]\d\d([.-])\d{3}\1)\d{4}"),  # North America
    _Shape("phone", 10, r"(?<!\d )[2-9]\d\d \d{3}[ -]\d{4}(?! \d)|\(\d\d\) ?\d{4,5}-\d{4}"),  # The same, and Brazil
    _Shape("phone", 11, r"(?:86[ -]?)?1[3-9]\d([ -]?)\d{4}\1\d{4}"),  # Chinese mobiles
    # Most other countries dial a zero before the area code.
    _Shape(
        "phone",
        10,
        r"(?<!\d )(?:\(0[1-9]\d{0,3}\) ?|0[1-9]\d{0,4}[ -])\d{2,8}+(?:[ -]\d{3,4})?(?! \d)",
        _has_digits(10, 12),
    ),
    _Shape("phone", 10, r"(?<!\d )0[1-9]([ .])\d\d(?:\1\d\d){3}(?! \d)"),
    _Shape(
        "national_id",
        6,
        rf"\d{{17}}[\dXx]|[A-Z]{{0,2}}{_GROUPS}[A-Z]?",
        _has_digits(6, 18),
        needs_name=True,
        may_run_on=True,
    ),
    _Shape("card", 13, r"\d{13,19}+|\d{4}(?:[ -]\d{4}){3}", needs_name=True),
    _Shape("phone", 7, rf"\+?{_AREA_AND_GROUPS}", _has_digits(7, 15), needs_name=True, may_run_on=True),
]


def find_numbers(text: str, kinds: Collection[str]) -> Iterator[tuple[int, int, str]]:
    if not text.isascii() and _DIGIT_RUN.search(text):
        text = text.translate(_TO_ASCII)
    for run in _DIGIT_RUN.finditer(text):
        digits = len(_digits(run[0][:64]))
        for shape in _SHAPES:
            if digits >= shape.fewest_digits and shape.kind in kinds:
                yield from _find_shape(shape, text, run)


def _find_shape(shape: _Shape, text: str, run: re.Match[str]) -> Iterator[tuple[int, int, str]]:
    # A name stands before the run, so a named number can only be at its start.
    end = min(run.end(), run.start() + 64) if shape.needs_name else run.end()
    for match in shape.regex.finditer(text, max(0, run.start() - _MARGIN), end + _MARGIN):
        if (length := _valid_length(shape, match[0])) and _agrees_with_name(shape, match):
            yield match.start(), match.start() + length, shape.kind


def _valid_length(shape: _Shape, number: str) -> int:
    while len(number) >= shape.fewest_digits:
        if shape.is_valid(number):
            return len(number)
        number = number.rpartition(" ")[0] if shape.may_run_on else ""
    return 0


def _agrees_with_name(shape: _Shape, match: re.Match[str]) -> bool:
    name = named_as(match.string, match.start())
    if shape.needs_name:
        return name == shape.kind
    if name == "some_id":
        return shape.kind == "national_id" or not match[0].isdigit()
    return name != "other" or match[0][0] in "+("
