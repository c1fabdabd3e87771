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
from ccrwatch.ingest.jit import Floats, inner_kernel, kernel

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


@kernel
def clean_amounts(given: Floats) -> tuple[Floats, Floats]:
    """The amounts, with NaN for any that is not finite, and the logarithms of the positive ones."""
    amounts, logs = np.full(len(given), np.nan), np.full(len(given), np.nan)
    for row in range(len(given)):
        if math.isfinite(given[row]):
            amount = min(max(given[row], -LARGEST_AMOUNT), LARGEST_AMOUNT)
            amounts[row] = amount if abs(amount) >= SMALLEST_AMOUNT else 0.0
            if amounts[row] > 0:
                logs[row] = log(amount)
    return amounts, logs


@inner_kernel
def count_activity(records: Records, found: Found, stream: Stream, weights: Floats, out: Values) -> None:
    """`out` is [measure, event], and comes filled with NaN."""
    for row in range(len(found.slots)):
        if found.slots[row] == ABSENT:
            continue
        entity, time_s = records[found.slots[row]], stream.times_s[row]
        amount, log_amount = stream.amounts[row], stream.log_amounts[row]
        if found.is_new[row]:
            _clear(entity, time_s)
        age_s = time_s - min(entity.time_s, stream.now_s[row + 1])  # the clock may have been set back
        if not found.is_new[row]:
            out[M.SINCE_LAST.value, row] = abs(age_s)

        usual, daily = ratio(entity.sum_30d, entity.payments_30d), ratio(entity.sum_1d, entity.payments_1d)
        over_usual = ratio(amount, usual)
        out[M.MEAN_1H.value, row], out[M.MEAN_1D.value, row] = ratio(entity.sum_1h, entity.payments_1h), daily
        out[M.OVER_USUAL.value, row], out[M.MEAN_OVER_USUAL.value, row] = over_usual, ratio(daily, usual)
        deviation = _deviation(entity, log_amount)
        out[M.DEVIATION.value, row], out[M.LAST_AMOUNT.value, row] = deviation, entity.last_amount
        out[M.OVER_LAST.value, row] = ratio(amount, entity.last_amount)

        fading = _weights(weights, age_s)
        out[M.COUNT_10M.value, row] = faded(entity.count_10m, fading[TEN_MINUTES])
        out[M.COUNT_1H.value, row] = faded(entity.count_1h, fading[HOUR])
        out[M.COUNT_1D.value, row] = faded(entity.count_1d, fading[DAY])
        out[M.COUNT_7D.value, row] = faded(entity.count_7d, fading[WEEK])
        out[M.COUNT_30D.value, row] = faded(entity.count_30d, fading[MONTH])
        out[M.SUM_1H.value, row] = faded(entity.sum_1h, fading[HOUR])
        out[M.SUM_1D.value, row] = faded(entity.sum_1d, fading[DAY])
        out[M.EXCESS_1D.value, row] = faded(entity.excess_1d, fading[DAY])
        out[M.EXCESS_7D.value, row] = faded(entity.excess_7d, fading[WEEK])
        out[M.DEVIATIONS_1D.value, row] = faded(entity.deviations_1d, fading[DAY])
        out[M.ODD_HOURS_1D.value, row] = faded(entity.odd_hours_1d, fading[DAY])
        quarter = time_s // _QUARTER_S % len(_COS)
        closeness = faded(entity.hour_cos * _COS[quarter] + entity.hour_sin * _SIN[quarter], fading[MONTH])
        out[M.HOUR_MATCH.value, row] = match = closeness / (entity.count_30d * fading[MONTH] + 1)

        if stream.is_resent[row]:
            continue
        own = (1.0, 1.0, 1.0, 1.0, 1.0) if age_s >= 0 else _weights(weights, -age_s)
        _add_event(entity, fading, own)
        _add_hour(entity, fading, own, quarter, max(-match, 0.0))
        high = deviation - HIGH if deviation > HIGH else 0.0
        entity.deviations_1d = faded(entity.deviations_1d, fading[DAY]) + own[DAY] * high
        if amount > 0:
            _add_payment(entity, fading, own, amount, log_amount, excess_of(over_usual))
        else:
            _add_payment(entity, fading, (0.0, 0.0, 0.0, 0.0, 0.0), 0.0, 0.0, 0.0)
        entity.time_s = time_s - min(age_s, 0)
        if age_s >= 0 and amount == amount:
            entity.last_amount = amount


@inner_kernel
def excess_of(over_usual: float) -> float:
    return min(over_usual, HUGE) - LARGE if over_usual > LARGE else 0.0


Weights = tuple[float, float, float, float, float]  # by span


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
def _add_event(entity: Any, fading: Weights, own: Weights) -> None:
    entity.count_10m = faded(entity.count_10m, fading[TEN_MINUTES]) + own[TEN_MINUTES]
    entity.count_1h = faded(entity.count_1h, fading[HOUR]) + own[HOUR]
    entity.count_1d = faded(entity.count_1d, fading[DAY]) + own[DAY]
    entity.count_7d = faded(entity.count_7d, fading[WEEK]) + own[WEEK]
    entity.count_30d = faded(entity.count_30d, fading[MONTH]) + own[MONTH]


@inner_kernel
def _add_hour(entity: Any, fading: Weights, own: Weights, quarter: int, oddness: float) -> None:
    entity.hour_cos = faded(entity.hour_cos, fading[MONTH]) + own[MONTH] * _COS[quarter]
    entity.hour_sin = faded(entity.hour_sin, fading[MONTH]) + own[MONTH] * _SIN[quarter]
    entity.odd_hours_1d = faded(entity.odd_hours_1d, fading[DAY]) + own[DAY] * oddness


@inner_kernel
def _add_payment(
    entity: Any, fading: Weights, own: Weights, amount: float, log: float, excess: float
) -> None:
    entity.payments_1h = faded(entity.payments_1h, fading[HOUR]) + own[HOUR]
    entity.payments_1d = faded(entity.payments_1d, fading[DAY]) + own[DAY]
    entity.payments_30d = faded(entity.payments_30d, fading[MONTH]) + own[MONTH]
    entity.sum_1h = faded(entity.sum_1h, fading[HOUR]) + own[HOUR] * amount
    entity.sum_1d = faded(entity.sum_1d, fading[DAY]) + own[DAY] * amount
    entity.sum_30d = faded(entity.sum_30d, fading[MONTH]) + own[MONTH] * amount
    entity.logs = faded(entity.logs, fading[MONTH]) + own[MONTH] * log
    entity.squares = faded(entity.squares, fading[MONTH]) + own[MONTH] * log * log
    entity.excess_1d = faded(entity.excess_1d, fading[DAY]) + own[DAY] * excess
    entity.excess_7d = faded(entity.excess_7d, fading[WEEK]) + own[WEEK] * excess
