"""Migrations of the learners' states that release 0.1.0 stored. A current state passes unchanged."""

import numpy as np

from ccrwatch.model.core.learner import State


def upgrade_thesis(state: State) -> State:
    """It scored with the parameters that it was stepping, and took every record."""
    if "predictor" in state:
        return state
    return state | {"predictor": state | {"theta": state["theta"].copy()}, "pace": {}, "pending": {}}


def upgrade_features(state: State) -> State:
    """It kept priority samples, with the backlog among the other verdicts."""
    if "progress" not in state:
        return state
    progress = state["progress"]
    return {name: state[name] for name in ("start", "weights", "delays_ms")} | {
        "schedule": {
            "faded_ms": progress["stepped_ms"] if progress["started"] else None,
            "history_share": progress["history_share"],
        },
        "traffic": _weighted_rows(state["traffic"], of_backlog=False),
        "verdicts": _weighted_rows(state["verdicts"], of_backlog=False),
        "backlog": _weighted_rows(state["verdicts"], of_backlog=True),
    }


def _weighted_rows(priority_sample: State, of_backlog: bool) -> State:
    keys, times_ms, status, backlog, masses, importances, _, inputs = priority_sample["rows"]
    columns = {
        "keys": keys,
        "times_ms": times_ms,
        "status": status.astype(np.uint8),
        "weights": np.maximum(masses, priority_sample["bar"] / importances),
        "codes": inputs.view(np.uint8),
    }
    return {name: column[backlog == of_backlog] for name, column in columns.items()}
