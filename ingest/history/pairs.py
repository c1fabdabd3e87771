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
from ccrwatch.ingest.history.measures import Measure
from ccrwatch.ingest.history.rows import ABSENT, Found, Records, Rows, row_type
from ccrwatch.ingest.jit import Floats, Keys, inner_kernel, kernel

PAIR_ROW = row_type(("count", "<f4"), ("time_s", "<i8"), ("misfit", "<f4"), ("excess", "<f4"))
MEASURES, MEASURES_WITHOUT_AMOUNT = 7, 3  # the three counts, and then each side's misfit and excess
MEETINGS, LEFT_PARTNERS, RIGHT_PARTNERS = range(3)
WORST_MISFIT = 9.0  # a misfit is a squared deviation

# What `count_pairs` takes of each side's own measures.
SIDE_MEASURES = [Measure.COUNT_1D, Measure.DEVIATION, Measure.OVER_USUAL]
_COUNT_1D, _DEVIATION, _OVER_USUAL = range(3)


def count_pairs(
    table: Rows, left: Keys, right: Keys, sides: Values, stream: Stream, weights: Floats, out: Values
) -> None:
    """`sides` is [left or right, one of SIDE_MEASURES, event]."""
    found = table.find(_keys(left, right), np.repeat(stream.days[1:], 3))
    _count(table.records, found, sides, stream, weights, out)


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
    records: Records, found: Found, sides: Values, stream: Stream, weights: Floats, out: Values
) -> None:
    slots, is_new, times_s, now_s = found.slots, found.is_new, stream.times_s, stream.now_s
    for row in range(len(times_s)):
        time_s, is_first_meeting = times_s[row], False
        if slots[3 * row] == ABSENT:
            for measure in range(MEASURES):
                out[measure, row] = np.nan
            continue
        for part in range(3):
            record, span = records[slots[3 * row + part]], MONTH if part == MEETINGS else DAY
            if is_new[3 * row + part]:
                record.count, record.misfit, record.excess, record.time_s = 0, 0, 0, time_s
            age_s = time_s - min(record.time_s, now_s[row + 1])
            fading = weight(weights, age_s, span)
            count, misfit, excess = (
                faded(record.count, fading),
                faded(record.misfit, fading),
                faded(record.excess, fading),
            )
            out[part, row] = count
            if part != MEETINGS:
                out[1 + 2 * part, row] = misfit / (sides[part - 1, _COUNT_1D, row] + 1.0)
                out[2 + 2 * part, row] = excess
            if stream.is_resent[row]:
                continue
            is_first_meeting |= part == MEETINGS and count == 0
            own = 1.0 if age_s >= 0 else weight(weights, -age_s, span)
            if part == MEETINGS or is_first_meeting:
                count += own
            if part != MEETINGS:
                deviation = float(sides[2 - part, _DEVIATION, row])
                record.misfit = misfit + own * (
                    min(deviation * deviation, WORST_MISFIT) if deviation == deviation else 0.0
                )
                record.excess = excess + own * excess_of(float(sides[2 - part, _OVER_USUAL, row]))
            record.count, record.time_s = count, time_s - min(age_s, 0)
