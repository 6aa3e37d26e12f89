"""Find card numbers, national IDs and phone numbers.

A number is masked when its shape and check digit say what it is, or when the words just before it do.
"""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from importlib import import_module

_SEVERAL_DIGITS = re.compile(r"\d(?:[^\w\n]{0,2}\d){5}|\d\d[A-Z]\d\d[A-Z]\d{3}")
# Full-width digits and typographic spaces and dashes, one character for one, so that positions hold.
_TO_ASCII = str.maketrans("０１２３４５６７８９＋（）Ｘ－‐‑‒–\u00a0\u2009\u202f\u3000", "0123456789+()X-----    ")
_CUE_CHARS = 48


def _cue(english: str, others: str) -> re.Pattern[str]:
    """Match a naming word that is followed, up to the end of the text, by a few words with no digit or full stop."""
    return re.compile(rf"(?:(?<![a-z])(?:{english})(?![a-z])|{others})\.?(?:no\.|[^\d.!?。\n]){{0,24}}\s?\Z", re.IGNORECASE)


_CUES = {
    "card": _cue("card|visa|mastercard|amex|cc|tarjeta|carte|kreditkarte", "卡|カード|카드"),
    "national_id": _cue(
        "ssn|social security|national[ _](?:id|insurance)|id[ _]card|identity[ _](?:card|number)|passport|aadhaa?r|cpf|dni"
        "|social insurance|tax[ _]id|driver'?s licen[cs]e",
        "身份证|身份證|护照|護照|マイナンバー|주민등록번호",
    ),
    "phone": _cue(
        r"(?:tele|cell)?phones?(?:number)?|tel|mobile|cell|fax|landline|whatsapp|(?:call|text|ring|reach) (?:me|us|him|her|them)"
        r"|(?:call|dial|text)(?= [+(\d]| \Z)|(?:my|his|her|their|our|contact|home|work|new) number|tel[eé]fono?|téléphone|móvil|celular|handy",
        "电话|電話|手机|手機|联系方式|致电|拨打|携帯|전화|телефон",
    ),
    "other": _cue(
        "order|invoice|tracking|ticket|reference|ref|serial|sku|isbn|imei|part|build|commit|version|timestamp|transaction"
        "|booking|confirmation|receipt|seed|id(?![ _]card)",
        "订单|訂單|单号|编号|流水号|注文",
    ),
}
_CARD_ISSUER = re.compile(
    r"4(?:\d{12}|\d{15}|\d{18})|(?:5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}|35\d{14}|6[0245]\d{14,17}"
)
_DATE_OR_AMOUNT = re.compile(
    r"(?:19|20)\d\d[-./ ]\d\d?[-./ ]\d\d?(?: \d\d?)?|\d\d?[-./ ]\d\d?[-./ ](?:19|20)\d\d(?: \d\d?)?|(?:19|20)\d\d-(?:19|20)\d\d"
    r"|\d{1,3}(?:\.\d{1,3}){3}|\d+\.\d+"
)


def _digits(number: str) -> str:
    return re.sub(r"\D", "", number)


def _passes(check: str) -> Callable[[str], bool]:
    """Validate with a python-stdnum module, imported when a number of its shape is first seen."""
    return lambda number: bool(import_module(f"stdnum.{check}").is_valid(re.sub(r"[ .-]", "", number).upper()))


def _is_card(number: str) -> bool:
    return bool(_CARD_ISSUER.fullmatch(_digits(number))) and _passes("luhn")(number)


def _is_international_phone(number: str) -> bool:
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
    pattern: str
    is_valid: Callable[[str], bool] = bool
    needs_cue: bool = False
    # Whether other digits may follow after a space, as an expiry date follows a card number.
    may_run_on: bool = False

    def __post_init__(self) -> None:
        # Digits that continue a word, a decimal, a path or a longer hyphenated code are part of that.
        self.regex = re.compile(
            rf"(?<![0-9A-Za-z_+$€£¥])(?<![0-9A-Za-z]-)(?<!\d\.)(?:{self.pattern})(?![0-9_]|(?!x\d)[A-Za-z]|[.-]\d|-[0-9a-f]{{4}})"
        )


_GROUPS = r"\(?\d{1,15}+(?:(?:\) ?|[ .-]| ?\()\d{1,12}+){0,6}"
_BIRTHDAY = r"\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_SHAPES = [
    _Shape("national_id", rf"[1-8]\d{{5}} ?(?:19|20){_BIRTHDAY} ?\d{{3}}[\dXx]", _passes("iso7064.mod_11_2")),
    _Shape("national_id", r"\d{3}-\d\d-\d{4}", _passes("us.ssn")),
    _Shape("national_id", r"\d{3}\.\d{3}\.\d{3}-\d\d", _passes("br.cpf")),
    _Shape("national_id", r"[\dXYZ]\d{7}-?[A-Z]", _passes("es.nif")),
    _Shape("national_id", r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]", _passes("it.codicefiscale")),
    _Shape("national_id", r"(?<!\d )[2-9]\d{3} \d{4} \d{4}(?! \d)", _passes("in_.aadhaar")),
    _Shape("national_id", rf"{_BIRTHDAY}-[1-8]\d{{6}}"),
    _Shape("national_id", r"[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z] ?\d\d ?\d\d ?\d\d ?[A-D]"),
    _Shape("card", r"\d{13,19}+|\d{4}([ .-])\d{6}\1\d{4,5}|\d{4}(?: {1,2}|[.-])(?:\d{4}(?: {1,2}|[.-])){2}\d{4}", _is_card),
    _Shape("card", r"\d{4}([ -])(?:\d{4}\1){3}\d{3}", _is_card),
    _Shape("phone", rf"(?:\(?\+|00(?=[1-9]\d{{0,2}} )){_GROUPS}", _is_international_phone, may_run_on=True),
    _Shape("phone", r"(?:1[ .-]?)?(?:\([2-9]\d\d\) ?\d{3}[ .-]?|[2-9]\d\d([.-])\d{3}\1)\d{4}"),
    _Shape("phone", r"(?<!\d )[2-9]\d\d [2-9]\d\d[ -]\d{4}(?! \d)"),
    _Shape("phone", r"(?:86[ -]?)?1[3-9]\d([ -]?)\d{4}\1\d{4}"),
    _Shape("phone", r"(?<!\d )(?:\(0[1-9]\d{0,3}\) ?|0[1-9]\d{0,3}[ -])\d{3,8}+(?:[ -]\d{3,4})?(?! \d)", _has_digits(10, 12)),
    _Shape("phone", r"(?<!\d )0[1-9]([ .])\d\d(?:\1\d\d){3}(?! \d)"),
    _Shape("national_id", rf"[A-Z]{{0,2}}{_GROUPS}[A-Zx]?|\d{{17}}[\dXx]", _has_digits(6, 18), True, True),
    _Shape("card", r"\d{13,19}+|\d{4}(?:[ -]\d{4}){3}", needs_cue=True),
    _Shape("phone", rf"\+?{_GROUPS}", _has_digits(7, 15), True, True),
]


def find_numbers(text: str, kinds: Collection[str]) -> Iterator[tuple[int, int, str]]:
    if not _SEVERAL_DIGITS.search(text):
        return
    if not text.isascii():
        text = text.translate(_TO_ASCII)
    for shape in _SHAPES:
        if shape.kind not in kinds:
            continue
        for match in shape.regex.finditer(text):
            if len(match[0]) > 5 and (length := _valid_length(shape, match[0])):
                named = _named_as(text, match.start())
                if named == shape.kind or (not shape.needs_cue and (named != "other" or match[0][0] in "+(")):
                    yield match.start(), match.start() + length, shape.kind


def _valid_length(shape: _Shape, number: str) -> int:
    while number and not shape.is_valid(number):
        number = number.rpartition(" ")[0] if shape.may_run_on else ""
    return len(number)


def _named_as(text: str, position: int) -> str | None:
    """Return what the nearest naming word before this position calls the number."""
    before = text[max(0, position - _CUE_CHARS) : position]
    found = {kind: match.start() for kind, cue in _CUES.items() if (match := cue.search(before))}
    if "national_id" in found:
        return "national_id"
    return max(found, key=found.__getitem__, default=None)
