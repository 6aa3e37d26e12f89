"""Who speaks in a user's conversations, and which of them a query names."""

from dataclasses import dataclass

import regex

from profiles.recall.words import STOP_WORDS, UNSPACED, fold, words

_WORD = regex.compile(rf"(?V1)([[\w--[{UNSPACED}]]]+)(?:['’]s\b)?")
_UNSPACED_NAME = regex.compile(rf"[{UNSPACED}]{{2,}}")


@dataclass(frozen=True)
class Naming:
    start: int
    end: int
    name: str
    speakers: list[int]


class Speakers:
    """Numbers each speaker from 1, and 0 stands for nobody."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[str | None, str | None], int] = {(None, None): 0}
        self._by_first_word: dict[str, list[tuple[list[str], int]]] = {}
        self._unspaced: dict[str, list[int]] = {}
        self.with_role: dict[str, list[int]] = {}

    def __len__(self) -> int:
        return len(self._numbers)

    def number(self, role: str, name: str) -> int:
        if (role, name) not in self._numbers:
            self._numbers[role, name] = len(self._numbers)
            self._register(role, name, self._numbers[role, name])
        return self._numbers[role, name]

    def named_in(self, text: str) -> list[Naming]:
        """In order. A name counts when it is whole, or when its first word has a capital, as a first name would."""
        found = [
            Naming(start, start + len(name), name, numbers)
            for name, numbers in self._unspaced.items()
            if (start := text.find(name)) >= 0
        ]
        tokens = list(_WORD.finditer(text)) if self._by_first_word else []
        spelt = [fold(token[1]) for token in tokens]
        for place, token in enumerate(tokens):
            known = self._by_first_word.get(spelt[place])
            has_capital = token[0][0].isupper()
            # "Will" may be a name, but not in "Will it rain?".
            if not known or (STOP_WORDS.issuperset(words(token[1])) and not (has_capital and place)):
                continue
            whole = [(name, number) for name, number in known if spelt[place : place + len(name)] == name]
            if whole or has_capital:
                last = tokens[place + max((len(name) for name, _ in whole), default=1) - 1]
                found.append(Naming(token.start(), last.end(), token[1], [number for _, number in whole or known]))
        return sorted(found, key=lambda naming: naming.start)

    def _register(self, role: str, name: str, number: int) -> None:
        self.with_role.setdefault(role, []).append(number)
        # A role or a tool's name is an ordinary word in a query: "the user table", "the weather".
        if name == role or role in ("tool", "function"):
            return
        if _UNSPACED_NAME.fullmatch(name):
            self._unspaced.setdefault(name, []).append(number)
        elif spelt := [fold(word) for word in _WORD.findall(name)]:
            self._by_first_word.setdefault(spelt[0], []).append((spelt, number))
