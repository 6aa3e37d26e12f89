"""One user's index entries as columns in memory. It holds no text of a message or memory."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from profiles.recall import vectors
from profiles.recall.postings import Array, Postings
from profiles.recall.speakers import Speakers

# After this long a silence, the next message opens a new conversation.
CONVERSATION_GAP_SECONDS = 6 * 3600
_PYTHON_BYTES_PER_ROW = 120
_PYTHON_BYTES_PER_MIRROR = 8192


class Shelf(NamedTuple):
    """All that filters ask about besides time. A user has few shelves, so a search judges each only once."""

    namespace: str
    audience: tuple[str, ...]
    kind: str
    type: str
    state: str
    private: bool
    has_event: bool
    keyed: bool
    # The namespace and audience that an outdated wording had.
    past: tuple[str, tuple[str, ...]] | None


class Entry(NamedTuple):
    id: int
    shelf: Shelf
    terms: bytes
    halfvec: bytes | None
    entities: Sequence[str]
    session: str
    role: str
    speaker: str
    # The values of `STORED_COLUMNS`.
    numbers: Sequence[float]


# Times are seconds since 1970, and days are `date.toordinal()`.
STORED_COLUMNS = {
    "at": np.float64,
    "created_at": np.float64,
    "used_at": np.float64,
    "valid_from": np.float64,
    "valid_until": np.float64,
    "about_from": np.int32,
    "about_until": np.int32,
    "traits": np.int8,
    "importance": np.float32,
    "feedback": np.float32,
}
_DERIVED_COLUMNS = {
    "id": np.int64,
    "alive": np.bool_,
    "is_message": np.bool_,
    "shelf": np.intp,
    "speaker": np.intp,
    "length": np.float32,
    "previous": np.int32,
    "next": np.int32,
    # Zero where there is no usable vector.
    "factor": np.float32,
}


class Mirror:
    """Row 0 is never alive: `previous` and `next` point to it where a conversation ends. Hold `lock` to use one."""

    def __init__(self, embedder: str, width: int | None = None) -> None:
        self.lock = threading.Lock()
        self.embedder, self.width = embedder, width
        self.revision = -1
        # Set when it is better to load a new mirror than to go on with this one.
        self.is_void = False
        self.size = 1
        self.shelves: dict[Shelf, int] = {}
        self.speakers = Speakers()
        self.words = Postings()
        self.entities_of: dict[int, frozenset[str]] = {}
        self.rows_with_entity: dict[str, set[int]] = {}
        self.has_vectors_of_another_width = False
        self._rows: dict[int, int] = {}
        self._latest: dict[tuple[str, str], int] = {}
        self._columns: dict[str, Array] = {
            name: np.zeros(1, dtype) for name, dtype in {**STORED_COLUMNS, **_DERIVED_COLUMNS}.items()
        }
        self.nbytes = _PYTHON_BYTES_PER_MIRROR

    def __getitem__(self, column: str) -> Array:
        return self._columns[column][: self.size]

    def reserve(self, entry_ids: Sequence[int]) -> None:
        """Make room for those of these entries that are new, and for a quarter more."""
        needed = self.size + sum(entry_id not in self._rows for entry_id in entry_ids)
        if needed > len(self._columns["id"]):
            for name, column in self._columns.items():
                self._columns[name] = np.zeros((needed + needed // 4, *column.shape[1:]), column.dtype)
                self._columns[name][: self.size] = column[: self.size]

    def store(self, entries: Sequence[Entry]) -> None:
        """Add or refresh entries, for which room is reserved, in the order of their ids. Their words never change."""
        self._append([entry for entry in entries if entry.id not in self._rows])
        rows = np.array([self._rows[entry.id] for entry in entries], np.intp)
        for name, values in zip(STORED_COLUMNS, np.array([entry.numbers for entry in entries]).T, strict=True):
            self[name][rows] = values
        self["shelf"][rows] = [self.shelves.setdefault(entry.shelf, len(self.shelves)) for entry in entries]
        for row, entry in zip(rows.tolist(), entries, strict=True):
            if entry.entities or row in self.entities_of:
                self._set_entities(row, entry.entities)
        self._set_vectors(rows, [entry.halfvec for entry in entries])
        self.nbytes = (
            sum(column.nbytes for column in self._columns.values())
            + self.words.nbytes
            + _PYTHON_BYTES_PER_ROW * (self.size + len(self._latest) + 4 * len(self.entities_of))
            + _PYTHON_BYTES_PER_MIRROR
        )

    def keep_only(self, entry_ids: Sequence[int]) -> None:
        for entry_id in self._rows.keys() - set(entry_ids):
            row = self._rows.pop(entry_id)
            self["alive"][row] = False
            self._set_entities(row, ())
        self.is_void = self.size > 2 * len(self._rows) + 1

    def _append(self, entries: Sequence[Entry]) -> None:
        first, self.size = self.size, self.size + len(entries)
        self._rows.update((entry.id, row) for row, entry in enumerate(entries, first))
        self.words.extend(first, [entry.terms for entry in entries])
        self["id"][first:] = [entry.id for entry in entries]
        self["alive"][first:] = True
        self["is_message"][first:] = [entry.shelf.kind == "message" for entry in entries]
        self["length"][first:] = [len(entry.terms) // 8 for entry in entries]
        self["speaker"][first:] = [self.speakers.number(entry.role, entry.speaker) for entry in entries]
        times, before, after = self["at"], self["previous"], self["next"]
        times[first:] = [entry.numbers[0] for entry in entries]
        for row, entry in enumerate(entries, first):
            if entry.shelf.kind == "message":
                conversation = (entry.shelf.namespace, entry.session)
                previous, self._latest[conversation] = self._latest.get(conversation), row
                if previous and abs(times[row] - times[previous]) < CONVERSATION_GAP_SECONDS:
                    before[row], after[previous] = previous, row

    def _set_entities(self, row: int, entities: Sequence[str]) -> None:
        for entity in self.entities_of.pop(row, ()):
            self.rows_with_entity[entity].discard(row)
        if entities:
            self.entities_of[row] = frozenset(entity.casefold() for entity in entities)
            for entity in self.entities_of[row]:
                self.rows_with_entity.setdefault(entity, set()).add(row)

    def _set_vectors(self, rows: Array, halfvecs: Sequence[bytes | None]) -> None:
        self["factor"][rows] = 0
        present = {row: halfvec for row, halfvec in zip(rows.tolist(), halfvecs, strict=True) if halfvec}
        if not present:
            return
        self.width = self.width or vectors.halfvec_width(next(iter(present.values())))
        usable = {row: halfvec for row, halfvec in present.items() if vectors.halfvec_width(halfvec) == self.width}
        self.has_vectors_of_another_width |= len(usable) < len(present)
        if "vector" not in self._columns:
            self._columns["vector"] = np.zeros((len(self._columns["id"]), self.width), np.int8)
        if usable:
            quantised = vectors.quantise(vectors.from_halfvecs(list(usable.values())))
            self["vector"][list(usable)], self["factor"][list(usable)] = quantised
