"""How often two entities have met, and how many new partners each has had lately.

One table holds three rows for an event: the pair's meetings, and each side's new partners. The
second stands in for a count of distinct partners, which would need a set for each entity.
"""

import numpy as np

from ccrwatch.ingest.arithmetic import scramble
from ccrwatch.ingest.history.decay import DAY, MONTH, faded, weight
from ccrwatch.ingest.history.inputs import Stream, Values
from ccrwatch.ingest.history.rows import ABSENT, Found, Records, Rows, row_type
from ccrwatch.ingest.jit import Floats, Keys, inner_kernel, kernel

PAIR_ROW = row_type(("count", "<f4"), ("time_s", "<i8"))
MEASURES = 3
MEETINGS, LEFT_PARTNERS, RIGHT_PARTNERS = range(MEASURES)


def count_pairs(table: Rows, left: Keys, right: Keys, stream: Stream, weights: Floats, out: Values) -> None:
    found = table.find(_keys(left, right), np.repeat(stream.days[1:], 3))
    _count(table.records, found, stream, weights, out)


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
def _count(records: Records, found: Found, stream: Stream, weights: Floats, out: Values) -> None:
    slots, is_new, times_s, now_s = found.slots, found.is_new, stream.times_s, stream.now_s
    for row in range(len(times_s)):
        time_s, is_first_meeting = times_s[row], False
        for part in range(3):
            if slots[3 * row + part] == ABSENT:
                out[part, row] = np.nan
                continue
            record, span = records[slots[3 * row + part]], MONTH if part == MEETINGS else DAY
            if is_new[3 * row + part]:
                record.count, record.time_s = 0, time_s
            age_s = time_s - min(record.time_s, now_s[row + 1])
            count = faded(record.count, weight(weights, age_s, span))
            out[part, row] = count
            if stream.is_resent[row]:
                continue
            is_first_meeting |= part == MEETINGS and count == 0
            if part == MEETINGS or is_first_meeting:
                count += weight(weights, -age_s, span)
            record.count, record.time_s = count, time_s - min(age_s, 0)
