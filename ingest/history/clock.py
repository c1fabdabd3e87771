"""The history's own time: the newest event time that it believes.

An event a little ahead of the clock moves it. One that leaps further is counted as if it happened
now, until enough events in a row have leapt to show that the gap is real.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccrwatch.ingest.jit import Flags, Ints, kernel

HOUR_S, DAY_S = 3600, 86_400
FAR_S = 30 * DAY_S
LEAP_QUORUM, FAR_LEAP_QUORUM = 3, 32  # events in a row that confirm a gap of under and over FAR_S
RETURN_QUORUM = 1000  # events in a row, all over FAR_S late, that show the clock to be wrong
USUAL_STEPS = 64  # a leap is longer than an hour, and than this many of the clock's recent steps

CLOCK = np.dtype(
    [
        ("now_s", "<i8"),
        ("days", "<i8"),  # dates that the clock has entered: a gap counts as one, however long
        ("events", "<i8"),  # all that were given, resent ones too
        ("believed", "<i8"),  # events since the clock was last set
        ("ahead", "<i8"),  # the current run of leaps
        ("ahead_s", "<i8"),  # its earliest time
        ("behind", "<i8"),  # the current run of very late events
        ("recent_steps_s", "<f8"),
    ]
)


class Moments(NamedTuple):
    """`now_s` and `days` hold the clock before each event, and then after the last."""

    times_s: Ints  # when each event counts
    now_s: Ints
    days: Ints


@kernel
def advance(state: NDArray[Any], times_ms: Ints, is_resent: Flags) -> Moments:
    clock, events = state[0], len(times_ms)
    times_s, now_s, days = (
        np.empty(events, np.int64),
        np.empty(events + 1, np.int64),
        np.empty(events + 1, np.int64),
    )
    now_s[0], days[0] = clock.now_s, clock.days
    for row in range(events):
        time_s = times_ms[row] // 1000
        if not is_resent[row]:
            _observe(clock, time_s)
        times_s[row], now_s[row + 1], days[row + 1] = min(time_s, clock.now_s), clock.now_s, clock.days
    clock.events += events
    return Moments(times_s, now_s, days)


@kernel
def _observe(clock: Any, time_s: int) -> None:
    step_s = time_s - clock.now_s
    clock.behind = clock.behind + 1 if step_s < -FAR_S else 0
    if clock.believed == 0 or clock.behind > min(clock.believed, RETURN_QUORUM):
        clock.now_s, clock.believed, clock.behind, clock.ahead = time_s, 1, 0, 0
        clock.recent_steps_s = FAR_S  # the stream's pace is not known yet
        return
    if step_s > max(HOUR_S, min(clock.recent_steps_s, FAR_S)):
        clock.ahead_s = min(clock.ahead_s, time_s) if clock.ahead else time_s
        clock.ahead += 1
        step_s = clock.ahead_s - clock.now_s
        if clock.ahead < (FAR_LEAP_QUORUM if step_s > FAR_S else LEAP_QUORUM):
            return
        if time_s - clock.ahead_s <= max(HOUR_S, min(step_s, FAR_S)):
            step_s = time_s - clock.now_s
    clock.ahead, step_s = 0, max(step_s, 0)
    clock.believed += clock.behind == 0
    clock.days += (clock.now_s + step_s) // DAY_S > clock.now_s // DAY_S
    clock.now_s += step_s
    clock.recent_steps_s += min(step_s, FAR_S) - clock.recent_steps_s / USUAL_STEPS
