"""How far a scorer in a backlog may run ahead of what has been learned.

Strides shorten towards the end of each day and stop there, so that the budget can correct each day's count.
"""

import numpy as np

from ccrwatch.ingest.batch import HOUR_MS
from ccrwatch.model.scoring.fitted import Model

_LONGEST_MS, _STEP_MS = 12 * HOUR_MS, HOUR_MS // 4
_LONGEST, _SHORTEST = 0.35, 0.12  # shares of a day's traffic
_OF_THE_REST = 0.65


def horizon_ms(learned_until_ms: int, learning_since_ms: int, model: Model) -> int:
    """A new learner knows little of the traffic, so no stride is longer than all that it has seen."""
    longest_ms = min(max(learned_until_ms - learning_since_ms, _STEP_MS), _LONGEST_MS)
    day_end_ms = model.policy.next_day_ms(learned_until_ms)
    day_left = model.rhythm.share_between(learned_until_ms, day_end_ms)
    stride = min(max(_OF_THE_REST * day_left, _SHORTEST), _LONGEST)
    steps_ms = np.arange(learned_until_ms, learned_until_ms + longest_ms, _STEP_MS)
    days = model.rhythm.days(steps_ms)
    return min(learned_until_ms + _STEP_MS * int(days.searchsorted(days[0] + stride)), day_end_ms - 1)
