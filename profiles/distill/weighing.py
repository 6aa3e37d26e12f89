"""How much a new memory matters: the model's verdict, raised by what the user's own words show."""

from collections.abc import Sequence

import regex

from profiles.distill import wording
from profiles.distill.prompt import Line
from profiles.distill.reply import IMPORTANCE, Operation
from profiles.recall.periods import mentions
from profiles.recall.words import telling_words, words

STRONG_WORDING, NAMED_PROJECT, DATE = 0.2, 0.1, 0.1

_STRONG = regex.compile(
    r"(?i)\b(?:always|never(?! mind)|must|under no circumstances|don['’]?t ever|do not ever)\b"
    r"|一定|千万|千萬|绝不|絕不|绝对|絕對|从不|從不|从来不|永远|永遠|总是|總是|必须|必須|务必|務必"
)
_PROJECT = regex.compile(
    r"(?i:\b(?:project|codename))[: ]+(?:called |named )?[\"“']?\p{Lu}|(?<=\w )\p{Lu}\w+ project\b"
    r"|(?:项目|項目)(?:叫|名为|代号|[「“\"])|[\p{Latin}\d」”] ?(?:项目|項目)"
)
_NAMES_PROJECT = regex.compile(r"(?i)project|项目|項目")


def importance_of(operation: Operation, cited: Sequence[Line]) -> float:
    text = operation.text or ""
    said = _closest_sentence(text, cited)
    names_project = _PROJECT.search(f"{said} {text}") or any(map(_NAMES_PROJECT.search, operation.entities))
    # The model dates most memories. Only a day that the user named says that the day matters.
    names_day = mentions(said, cited[-1].message.at.date())
    raised = STRONG_WORDING * bool(_STRONG.search(said)) + NAMED_PROJECT * bool(names_project) + DATE * bool(names_day)
    return min(round(IMPORTANCE[operation.importance] + raised, 2), 1)


def _closest_sentence(text: str, cited: Sequence[Line]) -> str:
    """One "never" in a long message does not raise everything else that it says."""
    claim = set(telling_words(text))
    said = [each for line in cited if line.message.role == "user" for each in wording.sentences(line.text)]
    return max(said, key=lambda sentence: len(claim.intersection(words(sentence))), default="")
