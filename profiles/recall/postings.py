"""An inverted index in numpy that is cheap to append to."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# A segment is merged into the one before it once it is an eighth of its size, so a few segments hold millions of words.
_MERGE_RATIO = 8


class Matches(NamedTuple):
    """One element for each pair of a word that was asked for and a row that holds it."""

    word: Array
    row: Array
    repeats: Array


class _Segment:
    def __init__(self, hashes: Array, rows: Array, repeats: Array) -> None:
        """The arguments are sorted by hash. Each hash is then stored once, with the offset of its rows."""
        firsts = _run_starts(hashes)
        self.hashes, self.offsets = hashes[firsts], np.append(firsts, len(hashes))
        self.rows, self.repeats = rows, repeats

    def spans_of(self, hashes: Array) -> Iterable[tuple[int, int]]:
        """Where the rows of each hash are. The span of an absent one is empty."""
        starts = self.offsets[self.hashes.searchsorted(hashes, "left")].tolist()
        return zip(starts, self.offsets[self.hashes.searchsorted(hashes, "right")].tolist(), strict=True)

    def merged_with(self, later: "_Segment") -> "_Segment":
        hashes = np.concatenate([np.repeat(part.hashes, np.diff(part.offsets)) for part in (self, later)])
        order = np.argsort(hashes, kind="stable")
        rows, repeats = np.concatenate([self.rows, later.rows]), np.concatenate([self.repeats, later.repeats])
        return _Segment(hashes[order], rows[order], repeats[order])


class Postings:
    def __init__(self) -> None:
        self._segments: list[_Segment] = []

    @property
    def nbytes(self) -> int:
        return sum(16 * len(segment.hashes) + 5 * len(segment.rows) for segment in self._segments)

    def extend(self, first_row: int, packed: Sequence[bytes]) -> None:
        """Add consecutive rows, each given as `words.pack` made it."""
        hashes = np.frombuffer(b"".join(packed), np.uint64)
        if not len(hashes):
            return
        rows = np.arange(first_row, first_row + len(packed), dtype=np.int32).repeat([len(row) // 8 for row in packed])
        order = np.argsort(hashes, kind="stable")
        hashes, rows = hashes[order], rows[order]
        firsts = np.union1d(_run_starts(hashes), _run_starts(rows))
        repeats = np.diff(firsts, append=len(rows)).clip(max=255).astype(np.uint8)
        segment = _Segment(hashes[firsts], rows[firsts], repeats)
        while self._segments and len(segment.rows) * _MERGE_RATIO >= len(self._segments[-1].rows):
            segment = self._segments.pop().merged_with(segment)
        self._segments.append(segment)

    def find(self, hashes: Array) -> Matches:
        words, rows, repeats = [], [np.empty(0, np.int32)], [np.empty(0, np.uint8)]
        for segment in self._segments:
            for word, (start, end) in enumerate(segment.spans_of(hashes)):
                if start < end:
                    words.append(word)
                    rows.append(segment.rows[start:end])
                    repeats.append(segment.repeats[start:end])
        word_of_match = np.array(words, np.intp).repeat([len(part) for part in rows[1:]])
        return Matches(word_of_match, np.concatenate(rows, dtype=np.intp), np.concatenate(repeats))


def _run_starts(values: Array) -> Array:
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))
