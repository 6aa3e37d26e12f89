"""Read what the words just before a number call it."""

import re

# In quoted code and JSON, the `n` of `\n` does not start a word.
AFTER_ESCAPE = r"(?<=\\[nrt])"
_REACH = 64
# For each meaning: whole words, then words of scripts that are written without spaces.
_NAMES = {
    "national_id": (
        "ssn|social[ _](?:security|insurance)|national[ _](?:id|insurance)|(?:id|identity)[ _]card|identity[ _]number"
        "|passport|aadhaa?r|cpf|dni|tax[ _]id|driv(?:er'?s|ing) licen[cs]e",
        "(?:身份证|身份證|护照|護照)(?:编号)?|マイナンバー|주민등록번호",
    ),
    "card": ("card(?:number)?|visa|mastercard|amex|cc|tarjeta|carte|kreditkarte", "卡|カード|카드"),
    "phone": (
        "(?:tele|cell)?phones?(?:number)?|tel|mobile|cell|fax|landline|whatsapp|call|dial"
        "|(?:text|ring|reach) (?:me|us|him|her|them)"
        "|(?:my|his|her|their|our|contact|home|work|new) number|tel[eé]fono?|téléphone|móvil|celular",
        "电话|電話|手机|手機|联系方式|致电|拨打|携帯|전화|телефон",
    ),
    "other": (
        "order|invoice|tracking|ticket|reference|ref|serial|sku|isbn|imei|part|build|commit|version|timestamp"
        "|transaction|booking|confirmation|receipt|seed",
        "订单|訂單|单号|编号|流水号|注文",
    ),
    "some_id": ("id", "账号"),
}
_NAME = re.compile(
    "|".join(
        f"(?P<{meaning}>(?<![a-z])(?:{words})(?![a-z])|{unspaced})" for meaning, (words, unspaced) in _NAMES.items()
    )
)
_FILLER = re.compile(
    r"(?:[\W_]|numbers?|num|n[or]|id|code|is|was|me|us|him|her|them|back|est?|ist|[号號码碼是为為番は번호는])*+"
)
# "The phone number of my dentist is" names a number; "the phone sold" does not.
_LONGER_LINK = re.compile(r"[^.!?。\n]{0,40}(?:\b(?:is|was|at|on|to)|[:：是为為は])[\W_]{0,4}")
_NO_DIGITS = re.compile(r"\D*")
_LETTER = re.compile(r"[^\W\d]")


def named_as(text: str, position: int) -> str | None:
    """Return a kind, `other` (an order number, say), `some_id`, or None if nothing names the number here."""
    backwards = _NO_DIGITS.match(text[max(0, position - _REACH) : position][::-1])
    if not backwards or not _LETTER.search(backwards[0]):
        return None
    before = backwards[0][::-1].lower()
    for name in reversed(list(_NAME.finditer(before))):
        link = before[name.end() :]
        # A loose link may only cause masking, never prevent it: "the order goes on 4111…" is still a card.
        if _FILLER.fullmatch(link) or (name.lastgroup not in ("other", "some_id") and _LONGER_LINK.fullmatch(link)):
            return name.lastgroup
    return None
