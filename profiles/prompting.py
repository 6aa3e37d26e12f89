"""Text on its way into a prompt, or back from one."""

from memobase.masking import mask
from memobase.models import EndUser
from memobase.text import one_line
from memobase.tokens import clip


def masked_line(user: EndUser, text: str, tokens: int | None = None) -> str:
    """Masked before it is cut, because half a card number would not be recognised."""
    line = one_line(mask(text, user.project.masked_kinds))
    return line if tokens is None else clip(line, tokens)
