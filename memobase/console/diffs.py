"""What changed between two wordings."""

import re
from difflib import SequenceMatcher

# Comparing is quadratic at worst. Longer changes are shown as replaced whole.
MAX_PIECES = 600
# Scripts without spaces are compared character by character.
_PIECE = re.compile(r"\s*(?:[^\W\u2e80-\u9fff]+|\S)|\s+")


def diff(old: str, new: str) -> list[tuple[str, str]]:
    """Runs of text, each marked `same`, `del` or `ins`."""
    if old == new:
        return [("same", new)]
    before, after = _PIECE.findall(old), _PIECE.findall(new)
    if max(len(before), len(after)) > MAX_PIECES:
        return [("del", old), ("ins", new)]
    runs = []
    for change, start, end, new_start, new_end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        gone, come = "".join(before[start:end]), "".join(after[new_start:new_end])
        if change == "replace" and gone[0] == come[0] == " ":
            runs += [("same", " "), ("del", gone[1:]), ("ins", come[1:])]
        else:
            runs += [("same", come)] if change == "equal" else [("del", gone), ("ins", come)]
    return [(mark, text) for mark, text in runs if text]
