"""What ranking wants to know of a passage besides its words, worked out once when it is indexed."""

from datetime import date
from enum import IntFlag

import regex

from profiles.recall.periods import Days, each_mention

_QUESTION_MARKS = ("?", "？", "؟")
# A capital or a quotation inside a sentence. After a comma or a greeting it is usually just the listener's name.
_PROPER_NAME = regex.compile(r"(?<!\b(?i:hey|hi|hello|thanks|wow|congrats))(?<=\p{Ll}) [\"“]?\p{Lu}\p{L}")


class Trait(IntFlag):
    ASKS = 1
    ENDS_BY_ASKING = 2
    NAMES_SOMETHING = 4


def traits_of(text: str) -> int:
    return int(
        Trait.ASKS * any(mark in text for mark in _QUESTION_MARKS)
        | Trait.ENDS_BY_ASKING * text.rstrip().endswith(_QUESTION_MARKS)
        | Trait.NAMES_SOMETHING * bool(_PROPER_NAME.search(text))
    )


def days_spoken_of(text: str, said_on: date) -> Days | tuple[None, None]:
    return next((mention.readings[0] for mention in each_mention(text, said_on)), (None, None))
