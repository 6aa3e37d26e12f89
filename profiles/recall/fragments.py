"""The few words that finish a message. People in messaging apps send "we booked it for", then "Friday", then "8pm"."""

from collections.abc import Iterator, Sequence

from memobase.access import Access
from memobase.models import EndUser
from profiles.distill.wording import is_pleasantry
from profiles.recall.found import Found, fetch
from profiles.recall.mirror import Mirror
from profiles.recall.mirrors import current_mirror
from profiles.recall.traits import Trait

# So many of the best messages are completed, each by so many fragments at most.
_COMPLETED, _MOST_FRAGMENTS = 8, 3
_PAUSE_SECONDS = 600
# The index also counts the parts of a word, and pairs of characters in unspaced scripts.
_MOST_WORDS, _MOST_INDEXED_WORDS = 3, 9


def fragments_of(access: Access, user: EndUser, items: Sequence[Found]) -> dict[int, list[Found]]:
    """By the entry that they follow. They share no word with a query, so no ranking finds them by themselves."""
    entry_ids = [item.entry_id for item in items if item.kind == "message"][:_COMPLETED]
    if not entry_ids:
        return {}
    mirror = current_mirror(user)
    with mirror.lock:
        following = {entry_id: list(_short_entries_after(mirror, entry_id)) for entry_id in entry_ids}
    found = fetch(access, user, [entry_id for chain in following.values() for entry_id in chain])
    fragments: dict[int, list[Found]] = {}
    for entry_id, chain in following.items():
        for item in filter(None, map(found.get, chain)):
            if len(item.content.split()) > _MOST_WORDS:
                break
            if not is_pleasantry(item.content):
                fragments.setdefault(entry_id, []).append(item)
    return fragments


def _short_entries_after(mirror: Mirror, entry_id: int) -> Iterator[int]:
    """The rest of its speaker's turn, or the answer if it asks something."""
    ids, speakers, times = mirror["id"], mirror["speaker"], mirror["at"]
    row = int(ids.searchsorted(entry_id))
    if row == len(ids) or ids[row] != entry_id:
        return
    speaker, asks = speakers[row], mirror["traits"][row] & Trait.ASKS.value
    for _ in range(_MOST_FRAGMENTS):
        before, row = row, mirror["next"][row]
        if not row or mirror["length"][row] > _MOST_INDEXED_WORDS:
            return
        if speakers[row] != speaker and asks:
            speaker, asks = speakers[row], False
        elif speakers[row] != speaker or abs(times[row] - times[before]) > _PAUSE_SECONDS:
            return
        yield int(ids[row])
