"""How often two entities have met, and how many new partners each has had lately.

One table holds three rows for an event: the pair's meetings, and each side's new partners. The
second stands in for a count of distinct partners, which would need a set for each entity.
A side's row also adds up how unusual its amounts were for the partners that they went to.
"""

import numpy as np

from ccrwatch.ingest.arithmetic import scramble
from ccrwatch.ingest.history.activity import excess_of
from ccrwatch.ingest.history.decay import DAY, MONTH, faded, weight
from ccrwatch.ingest.history.inputs import Stream, Values
from ccrwatch.ingest.history.measures import Measure as M
from ccrwatch.ingest.history.rows import ABSENT, Found, Records, Rows, row_type
from ccrwatch.ingest.intrinsics import prefetch, unsigned
from ccrwatch.ingest.jit import Floats, Keys, inner_kernel, kernel

PAIR_ROW = row_type(("count", "<f4"), ("time_s", "<i8"), ("misfit", "<f4"), ("excess", "<f4"))
MEASURES, MEASURES_WITHOUT_AMOUNT = 7, 3  # the three counts, and then each side's misfit and excess
MEETINGS, LEFT_PARTNERS, RIGHT_PARTNERS = range(3)
WORST_MISFIT = 9.0  # a misfit is a squared deviation
_AHEAD = 24  # rows


def count_pairs(
    table: Rows,
    left: Keys,
    right: Keys,
    stream: Stream,
    weights: Floats,
    out: Values,
    firsts: tuple[int, int, int],
) -> None:
    """`firsts` are where the pair's measures start in `out`, and where the left's and the right's stand."""
    found = table.find(_keys(left, right), stream.days[1:])
    _count(table.records, found, stream, weights, out, firsts)


@kernel
def _keys(left: Keys, right: Keys) -> Keys:
    keys, one = np.zeros(3 * len(left), np.uint64), np.uint64(1)
    for row in range(len(left)):
        if left[row] != 0 and right[row] != 0:
            keys[3 * row + MEETINGS] = max(scramble(scramble(left[row]) + right[row]), one)
            keys[3 * row + LEFT_PARTNERS] = left[row]
            keys[3 * row + RIGHT_PARTNERS] = max(~right[row], one)  # the two may share a value
    return keys


@inner_kernel
def _count(
    records: Records,
    found: Found,
    stream: Stream,
    weights: Floats,
    out: Values,
    firsts: tuple[int, int, int],
) -> None:
    for place in range(len(out)):
        row = unsigned(place)
        measures, left, right = out[row, firsts[0] :], out[row, firsts[1] :], out[row, firsts[2] :]
        if found.slots[3 * row] == ABSENT:
            for measure in range(MEASURES):
                measures[measure] = np.nan
            continue
        slot, fading, own = _visit(records, found, stream, weights, row, MEETINGS)
        pair = records[slot]
        measures[MEETINGS] = meetings = faded(pair.count, fading)
        if not stream.is_resent[row]:
            pair.count = meetings + own
        for part in range(LEFT_PARTNERS, RIGHT_PARTNERS + 1):
            slot, fading, own = _visit(records, found, stream, weights, row, part)
            side = records[slot]
            itself, partner = (left, right) if part == LEFT_PARTNERS else (right, left)
            partners, misfit, excess = (
                faded(side.count, fading),
                faded(side.misfit, fading),
                faded(side.excess, fading),
            )
            measures[part], measures[2 + 2 * part] = partners, excess
            measures[1 + 2 * part] = misfit / (itself[M.COUNT_1D.value] + 1.0)
            if not stream.is_resent[row]:
                squared = partner[M.DEVIATION.value] * partner[M.DEVIATION.value]
                side.count = partners + own if meetings == 0 else partners
                side.misfit = misfit + own * (min(squared, WORST_MISFIT) if squared == squared else 0.0)
                side.excess = excess + own * excess_of(np.float64(partner[M.OVER_USUAL.value]))


@inner_kernel
def _visit(
    records: Records, found: Found, stream: Stream, weights: Floats, row: int, part: int
) -> tuple[int, float, float]:
    """One of an event's three slots, how much its totals have faded, and the event's own weight."""
    place = unsigned(3 * row + part)
    prefetch(records, found.slots[unsigned(min(place + _AHEAD, len(found.slots) - 1))])
    slot, is_new = unsigned(found.slots[place]), found.is_new[place]
    record, time_s, span = records[slot], stream.times_s[row], MONTH if part == MEETINGS else DAY
    if is_new:
        record.count, record.misfit, record.excess, record.time_s = 0, 0, 0, time_s
    age_s = time_s - min(record.time_s, stream.now_s[row + 1])
    if not stream.is_resent[row]:
        record.time_s = time_s - min(age_s, 0)
    return slot, weight(weights, age_s, span), 1.0 if age_s >= 0 else weight(weights, -age_s, span)
