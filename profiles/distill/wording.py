"""What the rules of a flush need to know about words. English and Chinese have lists; other text matches nothing."""

from collections.abc import Iterable

import regex

from profiles.recall.words import fold, telling_words

_NEGATION = regex.compile(r"(?i)\b(?:no|not|never|nor|cannot)\b|n['’]t\b|[不没沒别別无無]")
_SENTENCE = regex.compile(r"(?:[^.!?。！？\n]|\.(?=\w))+[.!?。！？]*")
_ASKS = regex.compile(r"[?？؟]|[吗嗎呢]\W*$")
_PROPOSES = regex.compile(
    r"(?i)\b(?:let['’]?s|shall|should|could|suggest|recommend|propose|I will|I['’]ll|we['’]ll|try)\b"
    r"|建议|建議|推荐|不如|吧"
)
_AFFIRMS = regex.compile(r"(?i)\b(?:ye[sp]|yeah|yup|exactly|correct|agreed|good idea|sounds good)\b|[对對是]")
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{N}]+")

_PLEASANTRIES = """
hi|hello|hey|hiya|howdy|there|again|greetings|good morning|good afternoon|good evening|good night|morning|night
bye|goodbye|see you|see ya|later|soon|talk to you|take care|have a nice day|have a good day|have a great day|you too
thanks|thank you|many thanks|thx|ty|cheers|a lot|so much|very much|for your help|for the help|much appreciated
you're welcome|welcome|no problem|no worries|my pleasure|sorry|lol|haha|hahaha|hmm|oh|ah|wow|and you|and|anyway
how are you|how are you doing|how's it going|what's up|today|I'm fine|I'm good|nice to meet you|that's all|for now
how can I help|how can I help you|what can I do for you|anything else|is there anything else|I can help with
你好|您好|嗨|哈喽|早上好|早安|早|下午好|晚上好|晚安|再见|再見|拜拜|回头见|明天见|在吗|你好吗|最近怎么样
谢谢|謝謝|多谢|感谢|非常|你|您|辛苦|不客气|不用谢|哈|嘿|啦|啊|呀|了|有什么可以帮|有什么我可以帮|的吗|还有别的问题吗
hola|gracias|adios|bonjour|merci|hallo|danke|ola|obrigado|obrigada|ciao|grazie|こんにちは|ありがとう|ございます
"""
_ASSENTS = """
ok|okay|k|sure|alright|all right|right|fine|good|great|nice|cool|perfect|awesome|got it|I see|understood|please
yes|yeah|yep|yup|exactly|correct|agreed|sounds good|good idea
好|好的|好吧|行|可以|嗯|哦|对|是|是的|收到|明白|知道|没问题
"""


def _phrases(*lists: str) -> Iterable[str]:
    return (phrase for each in lists for phrase in regex.split(r"[|\n]", each.strip()))


def _any_run_of(*lists: str) -> regex.Pattern[str]:
    """Longest first and with no way back, so that matching stays linear."""
    spaced = sorted({_spaced(phrase) for phrase in _phrases(*lists)}, key=len, reverse=True)
    return regex.compile(rf"(?: ?(?:{'|'.join(spaced)})(?![a-z0-9]))*+")


def _spaced(text: str) -> str:
    return _NOT_LETTERS.sub(" ", regex.sub("['’]", "", fold(text))).strip()


_PLEASANTRY, _PLEASANTRY_OR_ASSENT = _any_run_of(_PLEASANTRIES), _any_run_of(_PLEASANTRIES, _ASSENTS)


def is_pleasantry(text: str) -> bool:
    """Only greetings and thanks. An emoji alone is not one: it may be an answer."""
    words = _spaced(text)
    return bool(words and _PLEASANTRY.fullmatch(words))


def is_assent(text: str) -> bool:
    """Only "ok" and its like, emoji and pleasantries: it means whatever the message before it makes of it."""
    return bool(_PLEASANTRY_OR_ASSENT.fullmatch(_spaced(text)))


def affirms(text: str) -> bool:
    """Unlike "ok", "yes" also makes a plain statement the speaker's own."""
    return bool(_AFFIRMS.search(text))


def awaits_assent(text: str) -> bool:
    return asks_something(text) or bool(_PROPOSES.search(text))


def sentences(text: str) -> list[str]:
    return [sentence for found in _SENTENCE.findall(text) if (sentence := found.strip())]


def is_question(sentence: str) -> bool:
    return bool(_ASKS.search(sentence))


def asks_something(text: str) -> bool:
    """Whether it holds a question that is more than "How are you?"."""
    return any(is_question(sentence) and not is_pleasantry(sentence) for sentence in sentences(text))


def only_asks(text: str) -> bool:
    return asks_something(text) and all(is_question(each) or is_pleasantry(each) for each in sentences(text))


def claim_words(text: str) -> set[str]:
    """The words that carry what a text says, a negation among them."""
    return {*telling_words(text), *(["not"] if _NEGATION.search(text) else [])}
