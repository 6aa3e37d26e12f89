"""A profile slot holds its facts in one text, with "; " between them."""

from collections import Counter
from collections.abc import Sequence

from memobase.profile_config import slot_name
from profiles.models import Memory
from profiles.recall.words import telling_words


def slot_of(memory: Memory) -> tuple[str, str]:
    """Rows that v1 or an import wrote have their names as given."""
    return slot_name(memory.topic), slot_name(memory.sub_topic)


def parts_of(contents: Sequence[str]) -> dict[str, str]:
    return {part.strip(" .。").casefold(): part for content in contents for part in content.split("; ")}


def joined(contents: Sequence[str]) -> str:
    *earlier, last = parts_of(contents).values()
    return "; ".join([*(part.rstrip(".。") for part in earlier), last])


def left_standing(row: Memory, retraction: str) -> str:
    """The facts of a slot that a retraction does not name. Empty if it names them all, or none by its own word."""
    facts = {part: set(telling_words(part)) for part in parts_of([row.content]).values()}
    holders = Counter(word for own in facts.values() for word in own)
    named = {word for word in telling_words(retraction) if 0 < holders[word] < len(facts)}
    left = [part for part, own in facts.items() if not own & named]
    return joined(left) if row.topic and named and left else ""
