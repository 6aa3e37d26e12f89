"""Text on its way into a prompt, or back from one."""

from collections.abc import Callable, Iterable

from memobase.masking import mask
from memobase.models import EndUser
from memobase.text import one_line
from memobase.tokens import clip, count_tokens
from profiles.models import Memory


def masked_line(user: EndUser, text: str, tokens: int | None = None) -> str:
    """Masked before it is cut, because half a card number would not be recognised."""
    line = one_line(mask(text, user.project.masked_kinds))
    return line if tokens is None else clip(line, tokens)


def fitting(memories: Iterable[Memory], budget: int, line_of: Callable[[Memory], str]) -> list[Memory]:
    """Those whose numbered lines fit in so many tokens. One that is too long makes way for the next."""
    chosen = []
    for memory in memories:
        if (cost := count_tokens(line_of(memory)) + 2) <= budget:
            chosen.append(memory)
            budget -= cost
    return chosen
