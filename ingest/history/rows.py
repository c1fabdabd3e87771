"""A hash table of fixed-size rows that expire, and that knows which rows have changed.

Each row has a stamp: the day, or other period, of its last use. Once that is more than the table's
lifetime ago, the row counts as absent, whether or not its memory has been reused yet. So no result
depends on when the table is swept, or on the order of its rows.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.intrinsics import LINE_BYTES, prefetch, unsigned
from ccrwatch.ingest.jit import Flags, Ints, Keys, inner_kernel, kernel

Records = NDArray[Any]
ABSENT = -1

_FIRST_CAPACITY = 64
_PLACES_PER_ROW = 2
_AHEAD = 32  # keys
_NEAR = 4  # places of the index, from a key's home on, which nearly always hold it
_AMPLE_GROWTH, _AMPLE_BYTES = 16, 1 << 30
_MOVED_AT_ONCE = 1 << 18
_LINE_WORDS = LINE_BYTES // 8
_HALF = np.uint64(32)
_LOW_HALF = np.uint64(0xFFFFFFFF)


def row_type(*fields: tuple[Any, ...]) -> np.dtype[Any]:
    """A key that is well mixed and never zero, a stamp, and these fields. It must fill whole words."""
    return np.dtype([("key", "<u8"), ("stamp", "<i4"), *fields])


class Lookup(NamedTuple):
    """A table as kernels take it, whatever its type of row. It is valid until room is next made.

    The index is open-addressed, in key order. An entry's low bits are a row's number plus one. Its
    other bits are the key's, so that a search seldom reads another key's row.
    """

    words: Keys  # [row, word]
    buckets: NDArray[np.uint32]  # the index
    is_changed: Flags
    used: Ints  # one number
    lifetime: int
    slot_bits: int  # a mask


class Found(NamedTuple):
    slots: Ints  # ABSENT for a zero key
    is_new: Flags  # the row is to be cleared before this use


class Rows:
    def __init__(self, dtype: np.dtype[Any], lifetime: int, headroom: float = 0.25) -> None:
        self.dtype, self._lifetime, self._headroom = dtype, lifetime, headroom
        self._allocate(_FIRST_CAPACITY)
        self._index = np.zeros(_FIRST_CAPACITY * _PLACES_PER_ROW, np.uint32)
        self._is_changed = np.zeros(_FIRST_CAPACITY, np.bool_)
        self._used = np.zeros(1, np.int64)
        self._make_views()

    def __len__(self) -> int:
        """Expired rows count until they are swept."""
        return int(self._used[0])

    @property
    def nbytes(self) -> int:
        return len(self) * (self.dtype.itemsize + 1) + self._index.nbytes

    def make_room(self, extra: int, stamp: int) -> Lookup:
        """For this many new rows. No later use may have an earlier stamp."""
        used = len(self)
        if used + extra > len(self._is_changed):
            _sweep(self._lookup, stamp)
            used = len(self)
            capacity = max(int((used + extra) * (1 + self._headroom)), len(self._is_changed))
            self._is_changed = np.concatenate([self._is_changed[:used], np.zeros(capacity - used, np.bool_)])
            if capacity * _PLACES_PER_ROW == len(self._index):
                self._index.fill(0)
            else:
                del self._index, self._lookup
                self._index = np.zeros(capacity * _PLACES_PER_ROW, np.uint32)
            self._make_views()
            _reindex(self._lookup)
        if used + extra > len(self._words):
            ample = min(_AMPLE_GROWTH * (used + extra), _AMPLE_BYTES // self.dtype.itemsize)
            self._move(max(ample, 2 * (used + extra)))
        return self._lookup

    def find(self, keys: Keys, stamps: Ints) -> Found:
        """Each key's row, made if need be, stamped and marked as changed.

        Stamps never go down. Each serves an equal run of the keys.
        """
        table = self.make_room(len(keys), int(stamps[0])) if len(keys) else self._lookup
        found = Found(np.zeros(len(keys) + _AHEAD, np.int64), np.empty(len(keys), np.bool_))
        _claim_each(table, keys, stamps, found)
        return Found(found.slots[: len(keys)], found.is_new)

    def take_changed(self) -> Keys:
        slots = np.flatnonzero(self._is_changed[: len(self)])
        self._is_changed[slots] = False
        return self._words[slots]

    def share(self, number: int, shares: int, stamp: int) -> Keys:
        """The live rows in one of `shares` equal ranges of keys."""
        first, last = ((number << 64) // shares), (((number + 1) << 64) // shares) - 1
        return self._words[_slots_between(self._lookup, np.uint64(first), np.uint64(last), stamp)]

    def put(self, words: Keys, expected: int, stamp: int) -> None:
        """Add or replace rows, which do not count as changed.

        `expected` is the size of the table that they come from. A range of keys would crowd one
        end of a smaller index.
        """
        _put(self.make_room(max(len(words), expected - len(self)), stamp), words)

    def _move(self, rows: int) -> None:
        """To a larger array, which takes memory only as it is written. The old one shrinks meanwhile."""
        old, skipped, width, stop = self._memory, self._skipped, self._words.shape[1], len(self)
        del self.records, self._lookup
        self._allocate(rows)
        while stop > 0:
            start = max(stop - _MOVED_AT_ONCE, 0)
            self._words[start:stop] = old[skipped + start * width : skipped + stop * width].reshape(-1, width)
            old.resize(skipped + start * width + 1, refcheck=False)
            stop = start
        self._make_views()

    def _allocate(self, rows: int) -> None:
        """The rows start on a cache line, so that each spans as few as it can."""
        width = self.dtype.itemsize // 8
        self._memory = np.zeros(rows * width + _LINE_WORDS, np.uint64)
        self._skipped = -self._memory.ctypes.data // 8 % _LINE_WORDS
        self._words = self._memory[self._skipped : self._skipped + rows * width].reshape(rows, width)

    def _make_views(self) -> None:
        """`records` shows the rows by slot, and is valid until room is next made."""
        self.records: Records = self._words.reshape(-1).view(self.dtype)
        slot_bits = (1 << len(self._is_changed).bit_length()) - 1
        self._lookup = Lookup(
            self._words, self._index, self._is_changed, self._used, self._lifetime, slot_bits
        )


@inner_kernel
def fetch_ahead(table: Lookup, keys: Keys, row: int) -> int:
    """Call it for each of `keys` in turn. A key's entry is fetched first, and later the row that it names.

    Gives the likely slot of the key that is `_AHEAD` further on, or else 0.
    """
    if row + 2 * _AHEAD >= len(keys):
        return 0
    home = _home(keys[unsigned(row + 2 * _AHEAD)], len(table.buckets))
    prefetch(table.buckets, home)
    prefetch(table.buckets, home + _NEAR - 1)
    slot = _likely_slot(table, keys[unsigned(row + _AHEAD)])
    prefetch(table.words, slot * table.words.shape[1])
    prefetch(table.is_changed, slot)
    return slot


@inner_kernel
def _likely_slot(table: Lookup, key: np.uint64) -> int:
    """Of an entry near the key's home that has its mark, or else 0."""
    index, mark, least = table.buckets, _mark(table, key), table.slot_bits
    place = unsigned(min(_home(key, len(index)), len(index) - _NEAR))
    for step in range(_NEAR):  # without a branch: an entry with another mark gives a larger number
        least = min(least, unsigned((index[place + step] ^ mark) - 1))
    return least if least < table.slot_bits else 0


@inner_kernel
def live_slot(table: Lookup, key: np.uint64, stamp: int) -> int:
    _, slot = _search(table, key)
    return ABSENT if slot == ABSENT or _has_expired(table.words[slot, 1], stamp, table.lifetime) else slot


@inner_kernel
def claim(table: Lookup, key: np.uint64, stamp: int, likely: int) -> tuple[int, bool]:
    """The key's slot, stamped and marked as changed, and whether its row is to be cleared.

    The slot `likely` is tried first.
    """
    words, slot, is_new = table.words, unsigned(likely), False
    if words[slot, 0] != key or slot >= table.used[0]:
        place, slot = _search(table, key)
        if slot == ABSENT:
            slot, is_new = unsigned(table.used[0]), True
            table.used[0], table.buckets[place] = slot + 1, _mark(table, key) | slot + 1
            words[slot, 0], words[slot, 1] = key, 0
        slot = unsigned(slot)
    is_new |= _has_expired(words[slot, 1], stamp, table.lifetime)
    words[slot, 1] = words[slot, 1] & ~_LOW_HALF | np.uint64(stamp) & _LOW_HALF
    table.is_changed[slot] = True
    return slot, is_new


@inner_kernel
def _has_expired(word: np.uint64, stamp: int, lifetime: int) -> bool:
    return bool(stamp - np.int32(word & _LOW_HALF) > lifetime)


@inner_kernel
def _home(key: np.uint64, places: int) -> int:
    return int(np.int64((key >> _HALF) * np.uint64(places) >> _HALF))


@inner_kernel
def _mark(table: Lookup, key: np.uint64) -> int:
    return int(np.int64(key & _LOW_HALF)) & ~table.slot_bits


@inner_kernel
def _search(table: Lookup, key: np.uint64) -> tuple[int, int]:
    """Where the index holds the key, or would, and the key's slot."""
    index, mark = table.buckets, _mark(table, key)
    place = unsigned(_home(key, len(index)))
    while index[place] != 0:
        number = index[place] ^ mark
        if number <= table.slot_bits and table.words[unsigned(number - 1), 0] == key:
            return place, unsigned(number - 1)
        place = unsigned(place + 1) if place + 1 < len(index) else 0
    return place, ABSENT


@inner_kernel
def _claim_each(table: Lookup, keys: Keys, stamps: Ints, found: Found) -> None:
    """`found.slots` has `_AHEAD` spare places, and holds each likely slot until its turn."""
    run, served, stamp = len(keys) // max(len(stamps), 1), 0, 0
    for place in range(len(keys)):
        row = unsigned(place)
        found.slots[row + _AHEAD], slot, is_new = fetch_ahead(table, keys, row), ABSENT, False
        if keys[row] != 0:
            slot, is_new = claim(table, keys[row], stamps[unsigned(stamp)], found.slots[row])
        found.slots[row], found.is_new[row] = slot, is_new
        served, stamp = (0, stamp + 1) if served + 1 == run else (served + 1, stamp)


@inner_kernel
def _put(table: Lookup, rows: Keys) -> None:
    for row in range(len(rows)):
        slot, _ = claim(table, rows[row, 0], 0, 0)
        for word in range(rows.shape[1]):
            table.words[slot, word] = rows[row, word]
        table.is_changed[slot] = False


@inner_kernel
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


@inner_kernel
def _reindex(table: Lookup) -> None:
    index, words, used = table.buckets, table.words, table.used[0]
    for number in range(used):
        slot = unsigned(number)
        if slot + 2 * _AHEAD < used:
            prefetch(index, _home(words[slot + 2 * _AHEAD, 0], len(index)))
        place = unsigned(_home(words[slot, 0], len(index)))
        while index[place] != 0:
            place = unsigned(place + 1) if place + 1 < len(index) else 0
        index[place] = _mark(table, words[slot, 0]) | slot + 1


@kernel
def _slots_between(table: Lookup, first: np.uint64, last: np.uint64, stamp: int) -> Ints:
    index, places = table.buckets, len(table.buckets)
    start, stop = _home(first, places), _home(last, places)
    while stop - start + 1 < places and index[stop % places] != 0:  # rows that were pushed past their home
        stop += 1
    slots, count = np.empty(stop - start + 1, np.int64), 0
    for place in range(start, stop + 1):
        slot = (index[place % places] & table.slot_bits) - 1
        if slot != ABSENT and first <= table.words[slot, 0] <= last:
            slots[count] = slot
            count += not _has_expired(table.words[slot, 1], stamp, table.lifetime)
    return slots[:count]
