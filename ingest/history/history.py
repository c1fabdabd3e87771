"""The state of every entity, and the one way to advance it, for tables and the live stage alike."""

from __future__ import annotations

import numpy as np

from ccrwatch.ingest.arithmetic import scramble
from ccrwatch.ingest.batch import DAY_MS, HOUR_MS
from ccrwatch.ingest.ccr.stamps import zone_offsets_ms
from ccrwatch.ingest.history import activity, cases, clock, pairs, stored
from ccrwatch.ingest.history.decay import weight_table
from ccrwatch.ingest.history.inputs import Events, Stream, Values, Verdicts
from ccrwatch.ingest.history.measures import Measure
from ccrwatch.ingest.history.rows import ABSENT, Rows, row_type
from ccrwatch.ingest.history.spec import Kind, Specification
from ccrwatch.ingest.jit import Flags, Ints, Keys, inner_kernel

FORGET_DAYS = 120  # four times the longest span, which leaves 2% of a counter
RESENT_HORIZON = 2_000_000  # events
SLICE_BYTES = 512 << 10

_ID_PERIODS = 100  # ids expire in this many steps
_ID_ROW = row_type(("spare", "<u4"))
_IDS = ("ids",)
_CHUNK = 16_384  # events; room is made for so many new rows at once
_EPOCH_WEEKDAY = 3
_TIME_FEATURES = 2


class History:
    """The same events and verdicts in the same order give the same bits, however they are cut.

    For a table, with all its verdicts sorted as `Verdicts.due` says:

        for events in batches:
            before = verdicts.due(events.times_ms)
            features, _ = history.update(events, verdicts[: len(before)], before)
            verdicts = verdicts[len(before) :]

    Live, call `update(events, verdicts)` with whatever has arrived. In each transaction, write
    `take_changes()` to a changelog, and some `take_slice(number, slices)` with `number` going round.
    To restore, `load` all pieces in order, from any point that a whole round of slices follows.
    """

    def __init__(self, specification: Specification, resent_horizon: int = RESENT_HORIZON) -> None:
        self.specification = specification
        self._clock = np.zeros(1, clock.CLOCK)
        self._weights, self._spare = weight_table(), np.zeros(1, activity.ACTIVITY_ROW)
        self._width, self._kept = _columns(specification)
        self._id_period = -(-resent_horizon // _ID_PERIODS)
        self._tables: dict[stored.Name, Rows] = {_IDS: Rows(_ID_ROW, _ID_PERIODS, headroom=1.0)}
        for column in specification.entities:
            self._tables["activity", column] = Rows(activity.ACTIVITY_ROW, FORGET_DAYS)
            self._tables["cases", column] = Rows(cases.CASE_ROW, FORGET_DAYS)
            self._tables["totals", column] = Rows(cases.TOTALS_ROW, FORGET_DAYS)
        for pair in specification.pairs:
            self._tables["pairs", *pair] = Rows(pairs.PAIR_ROW, FORGET_DAYS, headroom=1.0)

    @property
    def events(self) -> int:
        """How many it has taken."""
        return int(self._clock["events"][0])

    @property
    def now_ms(self) -> int:
        """The newest event time that it believes, to the second; 0 before any event."""
        return int(self._clock["now_s"][0]) * 1000

    @property
    def entities(self) -> dict[str, int]:
        """How many of each kind are in memory. Forgotten ones count until their room is needed."""
        return {column: len(self._tables["activity", column]) for column in self.specification.entities}

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in self._tables.values())

    def update(
        self, events: Events, verdicts: Verdicts | None = None, before: Ints | None = None
    ) -> tuple[Values, Flags]:
        """Each event's features, from what came before it, and whether its id was resent.

        The features are [event, feature of the specification]. A resent event gets them too, but is
        not counted again. `before` holds, for each verdict, the event that it comes before, or
        `len(events)` for after the last. By default all verdicts come first.
        """
        entities = len(self.specification.entities)
        if verdicts is None:
            verdicts = Verdicts(Events.none(entities), np.zeros(0, np.int64), np.zeros(0, np.bool_))
        before = np.zeros(len(verdicts), np.int64) if before is None else before
        if not len(events.hashes) == len(verdicts.events.hashes) == entities:
            raise ValueError(f"there must be hashes of {entities} entities")
        places = np.concatenate([[0], before, [len(events)]])
        if len(before) != len(verdicts) or (places[1:] < places[:-1]).any():
            raise ValueError("each verdict needs a place among the events, in order")
        features, is_resent = (
            np.empty((len(events), self._width), np.float32),
            np.empty(len(events), np.bool_),
        )
        starts = range(0, max(len(events), 1), _CHUNK)
        cuts = [*np.searchsorted(before, starts).tolist(), len(verdicts)]
        for start, first, last in zip(starts, cuts, cuts[1:], strict=False):
            rows = slice(start, start + _CHUNK)
            due, places = verdicts[first:last], before[first:last] - start
            is_resent[rows] = self._update_chunk(events[rows], due, places, features[rows])
        return features if self._kept is None else features.take(self._kept, axis=1), is_resent

    def take_changes(self) -> bytes:
        """The clock, and the rows that have changed since the last call: about 300 bytes for an event
        with two entities, and less where entities recur."""
        return self._pack({name: table.take_changed() for name, table in self._tables.items()})

    def slices(self, slice_bytes: int = SLICE_BYTES) -> int:
        """How many slices the state needs now, for each to be of about this size."""
        return sum(len(table) * table.dtype.itemsize for table in self._tables.values()) // slice_bytes + 1

    def take_slice(self, number: int, slices: int) -> bytes:
        """The clock, and one of this many equal parts of the state, in time that follows the part's size.

        A row's part depends on its key alone, so a round may go on through updates and restores, as
        long as `slices` stays the same. Take the changes first, or in the same transaction.
        """
        if not 0 <= number < slices:
            raise ValueError(f"there is no slice {number} among {slices}")
        tables = self._tables.items()
        return self._pack({name: table.share(number, slices, self._stamp(name)) for name, table in tables})

    def load(self, packed: bytes) -> None:
        """Take in changes or a slice. Of another specification's, only the shared kinds are taken."""
        piece = stored.unpack(packed)
        shared = self.specification.kinds_shared_with(piece.specification)
        self._clock = np.frombuffer(piece.clock, clock.CLOCK).copy()
        for name, table_rows, words in piece.sections:
            if name == _IDS or name[1:] in shared:
                self._tables[name].put(words, table_rows, self._stamp(name))

    def continued_as(
        self, specification: Specification, warmed: History | None = None
    ) -> tuple[History, tuple[Kind, ...]]:
        """A history for another recipe, and those of its kinds that start empty.

        It has this one's clock, ids and shared kinds, and takes the other kinds from `warmed`, if that
        has them. State is moved and not copied, so use neither again. A changelog needs a new round of
        slices before it holds what came from `warmed`, or has lost a kind that was dropped.
        """
        successor, empty = History(specification), set(specification.kinds)
        successor._clock, successor._id_period = self._clock, self._id_period
        successor._tables[_IDS] = self._tables[_IDS]
        for source in [self] if warmed is None else [self, warmed]:
            kinds = empty.intersection(specification.kinds_shared_with(source.specification))
            empty -= kinds
            for name, table in source._tables.items():
                if name[1:] in kinds:
                    if source is warmed:  # each history counts days from its own start
                        table.records["stamp"][: len(table)] += self._stamp(name) - source._stamp(name)
                    successor._tables[name] = table
        return successor, tuple(kind for kind in specification.kinds if kind in empty)

    def _update_chunk(self, events: Events, verdicts: Verdicts, before: Ints, features: Values) -> Flags:
        specification, weights, stream = self.specification, self._weights, self._advance(events)
        local_ms, zone = events.times_ms.astype(np.int64), specification.zone
        if zone != "UTC":
            local_ms += zone_offsets_ms(local_ms, zone, are_local=False)
        _tell_time(local_ms, features)
        arrivals, keys, firsts, first = _arrivals(verdicts, before), {}, {}, _TIME_FEATURES
        for number, column in enumerate(specification.entities):
            keys[column], firsts[column] = _keys(events.hashes[number]), first
            table = self._tables["activity", column]
            found = table.find(keys[column], stream.days[1:])
            activity.count_activity(table.records, self._spare, found, stream, weights, features, first)
            ledger = self._ledger(column, len(verdicts), int(stream.days[0]))
            own = arrivals._replace(entities=_keys(verdicts.events.hashes[number]))
            cases.count_cases(ledger, own, keys[column], stream, weights, features, first)
            first += len(Measure)
        for left, right in specification.pairs:
            table, places = self._tables["pairs", left, right], (first, firsts[left], firsts[right])
            pairs.count_pairs(table, keys[left], keys[right], stream, weights, features, places)
            first += pairs.MEASURES
        return stream.is_resent

    def _advance(self, events: Events) -> Stream:
        """Remember the ids, and move the clock on."""
        periods = np.arange(self.events, self.events + len(events)) // self._id_period
        ids = self._tables[_IDS].find(_keys(events.ids), periods)
        is_resent = ~ids.is_new & (ids.slots != ABSENT)
        moments = clock.advance(self._clock, events.times_ms.astype(np.int64), is_resent)
        return Stream(*moments, *activity.clean_amounts(events.amounts), is_resent)

    def _ledger(self, column: str, verdicts: int, day: int) -> cases.Ledger:
        each, totals = self._tables["cases", column], self._tables["totals", column]
        return cases.Ledger(
            each.make_room(verdicts, day), each.records, totals.make_room(verdicts, day), totals.records
        )

    def _stamp(self, name: stored.Name) -> int:
        return self.events // self._id_period if name == _IDS else int(self._clock["days"][0])

    def _pack(self, rows: dict[stored.Name, Keys]) -> bytes:
        sections = [stored.Section(name, len(self._tables[name]), words) for name, words in rows.items()]
        return stored.pack(stored.Piece(self.specification, self._clock.tobytes(), sections))


def _columns(specification: Specification) -> tuple[int, Ints | None]:
    """How many the kernels fill, and which are features, if not all: some need an amount."""
    groups = [(_TIME_FEATURES, _TIME_FEATURES)]
    groups += [(len(Measure), specification.measures)] * len(specification.entities)
    of_a_pair = pairs.MEASURES if specification.amount else pairs.MEASURES_WITHOUT_AMOUNT
    groups += [(pairs.MEASURES, of_a_pair)] * len(specification.pairs)
    is_kept = np.concatenate([np.arange(filled) < kept for filled, kept in groups])
    return len(is_kept), None if is_kept.all() else np.flatnonzero(is_kept)


def _arrivals(verdicts: Verdicts, before: Ints) -> cases.Arrivals:
    events = verdicts.events
    ids, (amounts, _) = _keys(events.ids), activity.clean_amounts(events.amounts)
    times_s, labelled_at_s = events.times_ms // 1000, verdicts.labelled_at_ms // 1000
    return cases.Arrivals(before, ids, ids, times_s, labelled_at_s, amounts, verdicts.is_case.copy())


def _keys(hashes: Keys) -> Keys:
    """Well mixed, whatever was given. EMPTY stays zero, and nothing else becomes zero."""
    keys = hashes.astype(np.uint64)
    _scramble_each(keys)
    return keys


@inner_kernel
def _scramble_each(keys: Keys) -> None:
    for row in range(len(keys)):
        keys[row] = scramble(keys[row])


@inner_kernel
def _tell_time(local_ms: Ints, features: Values) -> None:
    for row in range(len(local_ms)):
        features[row, 0] = local_ms[row] // HOUR_MS % 24
        features[row, 1] = (local_ms[row] // DAY_MS + _EPOCH_WEEKDAY) % 7
