"""Text to the words that the index holds. Changing what this yields changes the stored format."""

import hashlib
import re
import threading
import unicodedata
from functools import cache, lru_cache
from itertools import pairwise

import opencc
import regex
import Stemmer  # type: ignore[import-not-found]

from profiles.recall import english

# Hangul is spaced, but particles attach to its words, so it is split like the others.
_SYLLABIC = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}ー"
_ALPHABETIC = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
UNSPACED = _SYLLABIC + _ALPHABETIC
_LETTER = rf"[[\p{{L}}\p{{N}}][\p{{M}}--\p{{Inherited}}]--[{UNSPACED}]]"
_TOKEN = regex.compile(
    rf"(?V1)({_LETTER}++(?:[-_.']{_LETTER}++){{0,15}}+(?:\+\+|#)?)"
    rf"|([{_SYLLABIC}]++)|([{_ALPHABETIC}]++)|(\p{{Emoji_Presentation}}|[\u2600-\u27bf])"
)
_PART = regex.compile(r"\p{N}+|\p{Lu}?[\p{Ll}\p{M}]+|\p{Lu}+?(?=\p{Lu}\p{Ll}{2})|[\p{L}\p{M}]+")
# 12,500 and 12.500, with the Swiss and Indian ways of grouping.
_GROUPED_NUMBER = regex.compile(r"(?<![\d.,'])\d{1,3}([.,'])(?:\d{2,3}\1){0,5}\d{3}(?!\d|\1\d)")
_GROUP_HINT = re.compile(r"[.,']\d\d\d")
_CLITIC = regex.compile(r"(?i)'(?:s|m|d|re|ve|ll)$")
_VERSION_PREFIX = regex.compile(r"^v(?=\d+\.\d)")
# Accents, Hebrew and Arabic vowel points and invisible characters: writers add or omit them freely.
_OPTIONAL_MARKS = regex.compile(r"[\u0300-\u036f\u05b0-\u05bd\u0640\u064b-\u0652\u00ad\u200c\u200d\u2060\ufeff]")
# Normalising sorts each run of marks in quadratic time, and no language piles up this many.
_PILED_MARKS = regex.compile(r"[\p{M}\uff9e\uff9f]{16,}")
_UNDECOMPOSED = str.maketrans("’øØłŁđĐı", "'oOlLdDi") | str.maketrans({"æ": "ae", "Æ": "Ae", "œ": "oe", "Œ": "Oe"})
# Chinese function words, Japanese and Korean particles, and lone kana, which are sounds rather than words.
_GRAMMAR = regex.compile(
    r"[我你他她它们的了是在有吗呢吧啊和与这那什么哪谁怎为个就都也还对]+|[\p{Hiragana}\p{Katakana}ー]"
    r"|[私何のはがをにでとかもすまたし]+|[은는이가을를에의도요다]"
)
_CLUSTER = regex.compile(r"\X")
# Longer tokens are keys or encoded data. They are matched by their start, which also bounds the caches.
_LONGEST_TOKEN = 128

# A word's script picks its stemmer. Latin letters do not tell the language, so they are taken for English.
_LANGUAGES = {"CYRILLIC": "russian", "GREEK": "greek", "ARABIC": "arabic", "DEVANAGARI": "hindi"}
_stemmers = {language: Stemmer.Stemmer(language, 0) for language in ("english", *_LANGUAGES.values())}
_stemmer_lock = threading.Lock()


def words(text: str) -> list[str]:
    """The searchable words of a text. A compound such as ERR_CONN_42 or 12,500 yields itself and its parts."""
    found: list[str] = []
    text = _without_accents(text)
    if _GROUP_HINT.search(text):
        found += [number[0].replace(number[1], "") for number in _GROUPED_NUMBER.finditer(text)]
    for spaced, syllabic, alphabetic, emoji in _TOKEN.findall(text):
        if spaced:
            found += _forms(spaced[:_LONGEST_TOKEN])
        elif syllabic:
            characters = _simplifier().convert(syllabic)
            found += [*characters, *map("".join, pairwise(characters))]
        elif alphabetic:
            clusters = _CLUSTER.findall(alphabetic)
            # A cluster of several signs may be a whole word, such as the Khmer for "cat".
            syllables = [cluster for cluster in clusters if len(cluster) > 2]
            found += [*map("".join, pairwise(clusters)), *syllables] or clusters
        else:
            found.append(emoji)
    return found


def pack(text: str) -> bytes:
    """The words of a text as the index stores them: eight bytes of hash for each."""
    return b"".join(map(_packed_runs.__getitem__, text.split()))


class _PackedRuns(dict[str, bytes]):
    """No word crosses a space, and most runs between spaces have been seen before."""

    MOST, LONGEST = 50_000, 24

    def __missing__(self, run: str) -> bytes:
        packed = b"".join(map(digest, words(run)))
        if len(run) <= self.LONGEST:
            if len(self) >= self.MOST:
                self.clear()
            self[run] = packed
        return packed


_packed_runs = _PackedRuns()


def fold(text: str) -> str:
    return _without_accents(text).casefold()


def telling_words(text: str) -> list[str]:
    """The distinct words that are worth searching for."""
    distinct = list(dict.fromkeys(words(text)))
    return [word for word in distinct if word not in STOP_WORDS and not _GRAMMAR.fullmatch(word)]


@lru_cache(maxsize=16_384)
def digest(word: str) -> bytes:
    return hashlib.blake2b(word.encode(), digest_size=8).digest()


def _without_accents(text: str) -> str:
    if text.isascii():
        return text
    decomposed = unicodedata.normalize("NFKD", _PILED_MARKS.sub("", text))
    return unicodedata.normalize("NFC", _OPTIONAL_MARKS.sub("", decomposed)).translate(_UNDECOMPOSED)


@lru_cache(maxsize=16_384)
def _forms(token: str) -> tuple[str, ...]:
    token = _CLITIC.sub("", token)
    whole = _VERSION_PREFIX.sub("", token.casefold())
    parts = [] if whole.endswith("n't") else _PART.findall(token)
    forms = [whole, *(part.casefold() for part in parts)]
    forms += [str(int(form)) for form in forms if form.isdecimal() and not form.isascii()]
    return tuple(dict.fromkeys(_stem(english.BASE_FORMS.get(form, form)) for form in forms))


def _stem(form: str) -> str:
    script = unicodedata.name(form[0], "").partition(" ")[0]
    with _stemmer_lock:
        return _stemmers[_LANGUAGES.get(script, "english")].stemWord(form) or form


@cache
def _simplifier() -> opencc.OpenCC:
    return opencc.OpenCC("t2s")


STOP_WORDS = frozenset(words(english.STOP_WORDS))
