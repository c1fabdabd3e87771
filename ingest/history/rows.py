"""A hash table of fixed-size rows that expire, and that knows which rows have changed.

Each row has a stamp: the day, or other period, of its last use. Once that is more than the table's
lifetime ago, the row counts as absent, whether or not its memory has been reused yet. So no result
depends on when the table is swept, or on the order of its rows.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.jit import Flags, Ints, Keys, inner_kernel, kernel

Records = NDArray[Any]
ABSENT = -1

_FIRST_CAPACITY = 64
_PLACES_PER_ROW = 2
_READ_AHEAD = 256
_MOVED_AT_ONCE = 1 << 18
_HALF = np.uint64(32)
_STAMP_BITS = np.uint64(0xFFFFFFFF)


def row_type(*fields: tuple[Any, ...]) -> np.dtype[Any]:
    """A key that is well mixed and never zero, a stamp, and these fields. It must fill whole words."""
    return np.dtype([("key", "<u8"), ("stamp", "<i4"), *fields])


class Lookup(NamedTuple):
    """A table as kernels take it, whatever its type of row. It is valid until the table is next used."""

    words: Keys  # [row, word]
    buckets: NDArray[np.uint32]  # the index, open-addressed in key order: a row's number plus one
    is_changed: Flags
    used: Ints  # one number
    lifetime: int


class Found(NamedTuple):
    slots: Ints  # ABSENT for a zero key
    is_new: Flags  # the row is to be cleared before this use


class Rows:
    def __init__(self, dtype: np.dtype[Any], lifetime: int, headroom: float = 0.25) -> None:
        self.dtype, self._lifetime, self._headroom = dtype, lifetime, headroom
        self._words = np.zeros((_FIRST_CAPACITY, dtype.itemsize // 8), np.uint64)
        self._index = np.zeros(_FIRST_CAPACITY * _PLACES_PER_ROW, np.uint32)
        self._is_changed = np.zeros(_FIRST_CAPACITY, np.bool_)
        self._used = np.zeros(1, np.int64)

    def __len__(self) -> int:
        """Expired rows count until they are swept."""
        return int(self._used[0])

    @property
    def nbytes(self) -> int:
        return len(self) * (self.dtype.itemsize + 1) + self._index.nbytes

    @property
    def records(self) -> Records:
        """A view by slot. It is valid until room is next made."""
        return self._words.reshape(-1).view(self.dtype)

    def make_room(self, extra: int, stamp: int) -> Lookup:
        """For this many new rows. No later use may have an earlier stamp."""
        if len(self) + extra > len(self._is_changed):
            _sweep(self._lookup(), stamp)
            capacity = max(int((len(self) + extra) * (1 + self._headroom)), len(self._is_changed))
            self._is_changed = np.concatenate(
                [self._is_changed[: len(self)], np.zeros(capacity - len(self), np.bool_)]
            )
            del self._index
            self._index = np.zeros(capacity * _PLACES_PER_ROW, np.uint32)
            _reindex(self._lookup())
        if len(self) + extra > len(self._words):
            self._move(2 * (len(self) + extra))
        return self._lookup()

    def find(self, keys: Keys, stamps: Ints) -> Found:
        """Each key's row, made if need be, stamped and marked as changed. Stamps never go down."""
        table = self.make_room(len(keys), int(stamps[0])) if len(keys) else self._lookup()
        found = Found(np.empty(len(keys), np.int64), np.empty(len(keys), np.bool_))
        _claim_each(table, keys, stamps, found)
        return found

    def take_changed(self) -> Keys:
        slots = np.flatnonzero(self._is_changed[: len(self)])
        self._is_changed[slots] = False
        return self._words[slots]

    def share(self, number: int, shares: int, stamp: int) -> Keys:
        """The live rows in one of `shares` equal ranges of keys."""
        first, last = ((number << 64) // shares), (((number + 1) << 64) // shares) - 1
        return self._words[_slots_between(self._lookup(), np.uint64(first), np.uint64(last), stamp)]

    def put(self, words: Keys, expected: int, stamp: int) -> None:
        """Add or replace rows, which do not count as changed.

        `expected` is the size of the table that they come from. A range of keys would crowd one
        end of a smaller index.
        """
        _put(self.make_room(max(len(words), expected - len(self)), stamp), words)

    def _move(self, rows: int) -> None:
        """To a larger array, which takes memory only as it is written. The old one shrinks meanwhile."""
        old, width = self._words, self._words.shape[1]
        self._words, stop = np.zeros((rows, width), np.uint64), len(self)
        while stop > 0:
            start = max(stop - _MOVED_AT_ONCE, 0)
            self._words[start:stop] = old[start:stop]
            old.resize((max(start, 1), width), refcheck=False)
            stop = start

    def _lookup(self) -> Lookup:
        return Lookup(self._words, self._index, self._is_changed, self._used, self._lifetime)


@inner_kernel
def live_slot(table: Lookup, key: np.uint64, stamp: int) -> int:
    slot = int(np.int64(table.buckets[_place(table.words, table.buckets, key)])) - 1
    return ABSENT if slot == ABSENT or _has_expired(table.words[slot, 1], stamp, table.lifetime) else slot


@inner_kernel
def claim(table: Lookup, key: np.uint64, stamp: int) -> tuple[int, bool]:
    """The key's slot, stamped and marked as changed, and whether its row is to be cleared."""
    words, index = table.words, table.buckets
    place = _place(words, index, key)
    is_new = index[place] == 0
    if is_new:
        table.used[0] += 1
        index[place] = table.used[0]
    slot = int(np.int64(index[place])) - 1
    is_new |= _has_expired(words[slot, 1], stamp, table.lifetime)
    words[slot, 0] = key
    words[slot, 1] = words[slot, 1] & ~_STAMP_BITS | np.uint64(stamp) & _STAMP_BITS
    table.is_changed[slot] = True
    return slot, is_new


@inner_kernel
def _has_expired(word: np.uint64, stamp: int, lifetime: int) -> bool:
    return bool(stamp - np.int32(word & _STAMP_BITS) > lifetime)


@inner_kernel
def _home(key: np.uint64, places: int) -> int:
    return int(np.int64((key >> _HALF) * np.uint64(places) >> _HALF))


@inner_kernel
def _place(words: Keys, index: NDArray[np.uint32], key: np.uint64) -> int:
    """Where the index holds the key, or would."""
    place = _home(key, len(index))
    while index[place] != 0 and words[index[place] - 1, 0] != key:
        place = place + 1 if place + 1 < len(index) else 0
    return place


@inner_kernel
def _claim_each(table: Lookup, keys: Keys, stamps: Ints, found: Found) -> None:
    slots, is_new = found
    for start in range(0, len(keys), _READ_AHEAD):
        stop = min(start + _READ_AHEAD, len(keys))
        # These two loops only fill the cache. They have no branches, so their waits for memory overlap.
        for row in range(start, stop):
            slots[row] = table.buckets[_home(keys[row], len(table.buckets))]
        for row in range(start, stop):
            slot = max(slots[row] - 1, 0)
            is_new[row] = (table.words[slot, 0] ^ table.words[slot, -1]) == table.is_changed[slot]
        for row in range(start, stop):
            slots[row], is_new[row] = ABSENT, False
            if keys[row] != 0:
                slots[row], is_new[row] = claim(table, keys[row], stamps[row])


@inner_kernel
def _put(table: Lookup, rows: Keys) -> None:
    for row in range(len(rows)):
        slot, _ = claim(table, rows[row, 0], 0)
        for word in range(rows.shape[1]):
            table.words[slot, word] = rows[row, word]
        table.is_changed[slot] = False


@kernel
def _sweep(table: Lookup, stamp: int) -> None:
    words, kept = table.words, 0
    for slot in range(table.used[0]):
        if _has_expired(words[slot, 1], stamp, table.lifetime):
            continue
        if kept < slot:
            for word in range(words.shape[1]):
                words[kept, word] = words[slot, word]
            table.is_changed[kept] = table.is_changed[slot]
        kept += 1
    table.used[0] = kept


@kernel
def _reindex(table: Lookup) -> None:
    index = table.buckets
    for slot in range(table.used[0]):
        place = _home(table.words[slot, 0], len(index))
        while index[place] != 0:
            place = place + 1 if place + 1 < len(index) else 0
        index[place] = slot + 1


@kernel
def _slots_between(table: Lookup, first: np.uint64, last: np.uint64, stamp: int) -> Ints:
    index, places = table.buckets, len(table.buckets)
    start, stop = _home(first, places), _home(last, places)
    while stop - start + 1 < places and index[stop % places] != 0:  # rows that were pushed past their home
        stop += 1
    slots, count = np.empty(stop - start + 1, np.int64), 0
    for place in range(start, stop + 1):
        slot = np.int64(index[place % places]) - 1
        if slot != ABSENT and first <= table.words[slot, 0] <= last:
            slots[count] = slot
            count += not _has_expired(table.words[slot, 1], stamp, table.lifetime)
    return slots[:count]
