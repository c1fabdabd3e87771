"""The migration of the boosted learner's state as release 0.1.0 stored it."""

import numpy as np

from ccrwatch.model.core.learner import State
from ccrwatch.model.learners.boosted.ensemble import NO_TREES
from ccrwatch.model.learners.boosted.forecasts import NO_FORECAST, PARTS
from ccrwatch.model.learners.boosted.linear import NO_LINEAR

_ROUNDS_PER_REFIT = 6


def upgrade_boosted(state: State) -> State:
    """It had a forest alone, and kept no forecasts. A current state passes unchanged.

    The forest scores as it did, and every stored record stays. A half-grown successor starts again.
    """
    if "progress" not in state:
        return state
    setting, memory, progress, forest = (state[name] for name in ("setting", "memory", "progress", "forest"))
    rows, linear, no_trees = memory["rows"], NO_LINEAR._asdict(), NO_TREES._asdict()
    codes = np.pad(rows["codes"], ((0, 0), (0, PARTS)), constant_values=NO_FORECAST)
    unpatched = {name: column[: progress["settled_trees"]].copy() for name, column in forest.items()}
    rounds_earned = progress["rounds_due"] + progress["rounds"] % _ROUNDS_PER_REFIT
    return {
        "columns": state["columns"],
        "features": setting["features"],
        "memory": {
            "rows": rows | {"codes": codes},
            "c": setting["c"],
            "delays_ms": memory["delays_ms"],
            "history_end_ms": setting["history_end_ms"],
            "labels_until_ms": None,
            "typical_score": memory["typical"],
            "threshold": memory["bar"],
            "thinnings": memory["thinnings"],
            "forecasts_from_ms": int(rows["times_ms"].max(initial=setting["history_end_ms"])),
        },
        "parts": {"forest": unpatched, "strong_ridge": linear, "weak_ridge": linear},
        "blend": {"forest": 1.0, "strong_ridge": 0.0, "weak_ridge": 0.0, "shift": 0.0},
        "model": {"forest": forest, "linear": linear, "patch": no_trees},
        "successor": no_trees,
        "schedule": {
            "seed": progress["seed"] + progress["rounds"] + progress["scouts"],
            "cases": progress["cases"],
            "rows": len(codes),
            "earned_by_verdicts": rounds_earned / _ROUNDS_PER_REFIT,
            "patch_wanted": progress["scout_wanted"],
        },
    }
