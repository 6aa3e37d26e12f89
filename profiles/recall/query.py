"""Reading a query: the days and people that it names, and the words that are left."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from profiles.recall import english
from profiles.recall.periods import Mention, mentions
from profiles.recall.speakers import Speakers
from profiles.recall.words import telling_words, words

# The first person named is usually the one asked about: "What did Ada tell Bob?"
_LATER_NAME_SHARE = 0.5
# "I" is a weaker hint than a name, since an assistant's answer may hold what is wanted.
_FIRST_PERSON_SHARE = 0.4
_FIRST_PERSON = re.compile(r"(?i)\b(?:i|my|the user)\b|我|私")
_SECOND_PERSON = re.compile(r"(?i)\b(?:you|your|the assistant)\b|你|您")
_ABOUT_THE_USER = re.compile(r"(?i)\b(?:about (?:me|myself|(?:the|this) user)|who (?:am i|i am))\b|我是[谁誰]")
_RECALL_WORDS = frozenset(words(english.RECALL_WORDS))
_OVERVIEW_WORDS = _RECALL_WORDS | set(words("know learn everything anything something please"))
_MOST_TIMES = 4


@dataclass
class Query:
    # In the user's time zone.
    now: datetime
    # What the embedder reads. Names and dates have their own signals, and would drown the topic here.
    topic: str
    words: list[str]
    # Words that count for little, such as those of a date.
    minor_words: list[str] = field(default_factory=list)
    times: list[Mention] = field(default_factory=list)
    # How strongly the query points to each speaker, and to each word that names one.
    speakers: dict[int, float] = field(default_factory=dict)
    names: dict[str, float] = field(default_factory=dict)


def read_query(text: str, now: datetime, speakers: Speakers, may_see: Callable[[list[int]], bool]) -> Query:
    times = mentions(text, now.date())
    namings = [naming for naming in speakers.named_in(text) if may_see(naming.speakers)]
    topic = _without(text, [(part.start, part.end) for part in times] + [(part.start, part.end) for part in namings])
    telling = telling_words(topic)
    query = Query(now, topic, [word for word in telling if word not in _RECALL_WORDS])
    # In "the week before 9 June", the date is what anchors the question.
    dates = [mention for mention in times if not mention.relative]
    query.times = (dates or times)[:_MOST_TIMES]
    query.minor_words = telling_words(" ".join(text[mention.start : mention.end] for mention in times))
    query.minor_words += [word for word in telling if word in _RECALL_WORDS]
    if not query.words:
        query.topic = text
        query.words = [] if times else telling_words(text) or list(dict.fromkeys(words(text)))

    for naming in reversed(namings):
        share = 1 if naming is namings[0] else _LATER_NAME_SHARE
        query.speakers.update(dict.fromkeys(naming.speakers, share))
        query.names.update(dict.fromkeys(words(naming.name)[-1:], share))
    if not namings and _FIRST_PERSON.search(text) and not _SECOND_PERSON.search(text):
        query.speakers = dict.fromkeys([0, *speakers.with_role.get("user", ())], _FIRST_PERSON_SHARE)
    return query


def asks_for_overview(text: str) -> bool:
    """Whether the user is its only topic, as in "What do you know about me?"."""
    rest, found = _ABOUT_THE_USER.subn(" ", text)
    return bool(found) and _OVERVIEW_WORDS.issuperset(telling_words(rest))


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    kept, position = [], 0
    for start, end in sorted(spans):
        kept.append(text[position:start])
        position = max(position, end)
    return " ".join([*kept, text[position:]])
