"""Each entity's events and spending at several time scales, and this amount against its usual.

Every event counts as activity. Only a positive amount is spending: a refund or an empty cell
changes no sum or mean.
"""

import math
from typing import Any

import numpy as np

from ccrwatch.ingest.arithmetic import log
from ccrwatch.ingest.history.decay import DAY, HOUR, MONTH, TEN_MINUTES, WEEK, faded, ratio, weight
from ccrwatch.ingest.history.inputs import Stream, Values
from ccrwatch.ingest.history.measures import Measure as M
from ccrwatch.ingest.history.rows import ABSENT, Found, Records, row_type
from ccrwatch.ingest.intrinsics import prefetch, unsigned
from ccrwatch.ingest.jit import Floats, inner_kernel

# The long spans take float64, since a busy merchant's count there outgrows float32's 24 bits.
ACTIVITY_ROW = row_type(
    ("last_amount", "<f4"),
    ("time_s", "<i8"),  # of the latest event; the totals hold at this moment
    *((name, "<f8") for name in ("count_7d", "count_30d", "payments_30d", "sum_30d", "logs", "squares")),
    *((name, "<f4") for name in ("count_10m", "count_1h", "count_1d", "payments_1h", "payments_1d")),
    *((name, "<f4") for name in ("sum_1h", "sum_1d", "excess_1d", "excess_7d", "deviations_1d")),
    *((name, "<f4") for name in ("hour_cos", "hour_sin", "odd_hours_1d", "spare")),
)
LARGEST_AMOUNT, SMALLEST_AMOUNT = 1e15, 1e-12  # so that sums and ratios stay within float32
LARGE, HUGE = 2.0, 10.0  # the part of an amount between these multiples of the usual is its excess
HIGH = 1.0  # standard deviations; what an amount has beyond this is added up
_QUARTER_S = 900
# The time of day as a point on a circle, by quarter of an hour. Rounded, so that every CPU has the same.
_COS, _SIN = (np.round(wave(np.linspace(0, 2 * np.pi, 96, endpoint=False)), 4) for wave in (np.cos, np.sin))
PRIOR_VARIANCE = 0.5  # of a log amount; it weighs as one payment
_MEASURES = len(M)
_AHEAD = 8  # events

Weights = tuple[float, float, float, float, float]  # by span


def clean_amounts(given: Floats) -> tuple[Floats, Floats]:
    """The amounts, with NaN for any that is not finite, and the logarithms of the positive ones."""
    amounts, logs = given.astype(np.float64), np.empty(len(given))
    _clean(amounts, logs)
    return amounts, logs


@inner_kernel
def _clean(amounts: Floats, logs: Floats) -> None:
    for row in range(len(amounts)):
        given = amounts[row]
        amount = min(max(given, -LARGEST_AMOUNT), LARGEST_AMOUNT) if abs(given) >= SMALLEST_AMOUNT else 0.0
        amounts[row] = amount = amount if abs(given) < np.inf else np.nan
        logs[row] = log(amount) if amount > 0 else np.nan


@inner_kernel
def count_activity(
    records: Records,
    spare: Records,
    found: Found,
    stream: Stream,
    weights: Floats,
    out: Values,
    first: int,
) -> None:
    """`out` is [event, feature], and this entity's measures start at `first`. `spare` is one row."""
    for place in range(len(out)):
        row = unsigned(place)
        prefetch(records, found.slots[unsigned(min(row + _AHEAD, len(out) - 1))])
        measures, time_s = out[row, first:], stream.times_s[row]
        if found.slots[row] == ABSENT:
            for measure in range(_MEASURES):
                measures[measure] = np.nan
            continue
        entity, is_new = records[unsigned(found.slots[row])], found.is_new[row]
        if is_new:
            _clear(entity, time_s)
        if stream.is_resent[row]:  # it is measured as any other, but added to a copy
            spare[0] = entity
            entity = spare[0]
        age_s = time_s - min(entity.time_s, stream.now_s[row + 1])  # the clock may have been set back
        entity.time_s, measures[M.SINCE_LAST.value] = time_s - min(age_s, 0), np.nan if is_new else abs(age_s)
        fading = _weights(weights, age_s)
        own = (1.0, 1.0, 1.0, 1.0, 1.0) if age_s >= 0 else _weights(weights, -age_s)
        amount, log_amount = stream.amounts[row], stream.log_amounts[row]
        over_usual, deviation = _compare(entity, amount, log_amount, measures)
        if age_s >= 0 and amount == amount:
            entity.last_amount = amount
        _add_hour(entity, fading, own, time_s, measures)
        _add_event(entity, fading, own, measures)
        high = deviation - HIGH if deviation > HIGH else 0.0
        measures[M.DEVIATIONS_1D.value], entity.deviations_1d = _step(
            entity.deviations_1d, fading[DAY], own[DAY] * high
        )
        if not amount > 0:
            own, amount, log_amount, over_usual = (0.0, 0.0, 0.0, 0.0, 0.0), 0.0, 0.0, 0.0
        _add_payment(entity, fading, own, amount, log_amount, excess_of(over_usual), measures)


@inner_kernel
def excess_of(over_usual: float) -> float:
    return min(over_usual, HUGE) - LARGE if over_usual > LARGE else 0.0


@inner_kernel
def _weights(weights: Floats, age_s: int) -> Weights:
    return (
        weight(weights, age_s, TEN_MINUTES),
        weight(weights, age_s, HOUR),
        weight(weights, age_s, DAY),
        weight(weights, age_s, WEEK),
        weight(weights, age_s, MONTH),
    )


@inner_kernel
def _clear(entity: Any, time_s: int) -> None:
    entity.time_s, entity.last_amount = time_s, np.nan
    entity.count_10m = entity.count_1h = entity.count_1d = entity.count_7d = entity.count_30d = 0.0
    entity.payments_1h = entity.payments_1d = entity.payments_30d = 0.0
    entity.sum_1h = entity.sum_1d = entity.sum_30d = 0.0
    entity.logs = entity.squares = entity.excess_1d = entity.excess_7d = entity.deviations_1d = 0.0
    entity.hour_cos = entity.hour_sin = entity.odd_hours_1d = entity.spare = 0.0


@inner_kernel
def _deviation(entity: Any, log_amount: float) -> float:
    """A z-score of the log amount."""
    payments = entity.payments_30d
    if payments <= 0:
        return np.nan
    mean = entity.logs / payments
    scatter = max(entity.squares - mean * entity.logs, 0.0)
    return ratio(log_amount - mean, math.sqrt((scatter + PRIOR_VARIANCE) / (payments + 1)))


@inner_kernel
def _compare(entity: Any, amount: float, log_amount: float, out: Values) -> tuple[float, float]:
    """This amount against the earlier ones. Gives how many times the usual it is, and its deviation."""
    usual, daily = ratio(entity.sum_30d, entity.payments_30d), ratio(entity.sum_1d, entity.payments_1d)
    over_usual, deviation = ratio(amount, usual), _deviation(entity, log_amount)
    out[M.MEAN_1H.value], out[M.MEAN_1D.value] = ratio(entity.sum_1h, entity.payments_1h), daily
    out[M.OVER_USUAL.value], out[M.MEAN_OVER_USUAL.value] = over_usual, ratio(daily, usual)
    out[M.DEVIATION.value], out[M.LAST_AMOUNT.value] = deviation, entity.last_amount
    out[M.OVER_LAST.value] = ratio(amount, np.float64(entity.last_amount))
    return over_usual, deviation


@inner_kernel
def _step(total: float, fading: float, added: float) -> tuple[float, float]:
    """A total at this event's time: without the event, and with it."""
    before = faded(np.float64(total), fading)
    return before, before + added


@inner_kernel
def _add_event(entity: Any, fading: Weights, own: Weights, out: Values) -> None:
    out[M.COUNT_10M.value], entity.count_10m = _step(entity.count_10m, fading[TEN_MINUTES], own[TEN_MINUTES])
    out[M.COUNT_1H.value], entity.count_1h = _step(entity.count_1h, fading[HOUR], own[HOUR])
    out[M.COUNT_1D.value], entity.count_1d = _step(entity.count_1d, fading[DAY], own[DAY])
    out[M.COUNT_7D.value], entity.count_7d = _step(entity.count_7d, fading[WEEK], own[WEEK])
    out[M.COUNT_30D.value], entity.count_30d = _step(entity.count_30d, fading[MONTH], own[MONTH])


@inner_kernel
def _add_hour(entity: Any, fading: Weights, own: Weights, time_s: int, out: Values) -> None:
    """Call it before the event is counted."""
    quarter = time_s // _QUARTER_S % len(_COS)
    cos, sin = _COS[quarter], _SIN[quarter]
    closeness = faded(entity.hour_cos * cos + entity.hour_sin * sin, fading[MONTH])
    out[M.HOUR_MATCH.value] = match = closeness / (entity.count_30d * fading[MONTH] + 1)
    _, entity.hour_cos = _step(entity.hour_cos, fading[MONTH], own[MONTH] * cos)
    _, entity.hour_sin = _step(entity.hour_sin, fading[MONTH], own[MONTH] * sin)
    oddness = own[DAY] * max(-match, 0.0)
    out[M.ODD_HOURS_1D.value], entity.odd_hours_1d = _step(entity.odd_hours_1d, fading[DAY], oddness)


@inner_kernel
def _add_payment(
    entity: Any, fading: Weights, own: Weights, amount: float, log: float, excess: float, out: Values
) -> None:
    _, entity.payments_1h = _step(entity.payments_1h, fading[HOUR], own[HOUR])
    _, entity.payments_1d = _step(entity.payments_1d, fading[DAY], own[DAY])
    _, entity.payments_30d = _step(entity.payments_30d, fading[MONTH], own[MONTH])
    out[M.SUM_1H.value], entity.sum_1h = _step(entity.sum_1h, fading[HOUR], own[HOUR] * amount)
    out[M.SUM_1D.value], entity.sum_1d = _step(entity.sum_1d, fading[DAY], own[DAY] * amount)
    _, entity.sum_30d = _step(entity.sum_30d, fading[MONTH], own[MONTH] * amount)
    _, entity.logs = _step(entity.logs, fading[MONTH], own[MONTH] * log)
    _, entity.squares = _step(entity.squares, fading[MONTH], own[MONTH] * log * log)
    out[M.EXCESS_1D.value], entity.excess_1d = _step(entity.excess_1d, fading[DAY], own[DAY] * excess)
    out[M.EXCESS_7D.value], entity.excess_7d = _step(entity.excess_7d, fading[WEEK], own[WEEK] * excess)
