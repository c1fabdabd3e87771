"""`ccrwatch.fit`"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from ccrwatch.arguments import (
    MESSAGES,
    Data,
    File,
    Moment,
    duration_ms_of,
    fraction_of,
    history_of,
    path_of,
    policy_of,
    reading,
    whole_of,
)
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables.moments import DateOrder
from ccrwatch.ingest.tables.numbers import DecimalMark
from ccrwatch.scoring import Model
from ccrwatch.worker.jobs import fitting


def fit(
    data: Data,
    labels: Data | None = None,
    *,
    recipe: Recipe | File | None = None,
    start: Moment | None = None,
    stop: Moment | None = None,
    method: str = "default",
    features: File | None = None,
    alerts_per_day: float | None = None,
    threshold: float | None = None,
    zone: str | None = None,
    rank: str | None = None,
    rules: File | None = None,
    holdout: float | str | None = None,
    c: float | str | None = None,
    case_types: str | Sequence[str] = (),
    seed: int = 0,
    sampled: float | str = 1.0,
    label_delay: str | timedelta = "5d",
    layout: File | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
    **thesis: Any,
) -> Model:
    """Train a model, as `ccrwatch fit` does, on .ccr files or on a frame or table with its `recipe`.

    Without `labels`, the recipe's label column marks the cases. `start` and `stop` are --from and
    --to, and the thesis's --lambda is `radius`. Every other option has the command's name.

    >>> model = ccrwatch.fit(pl.read_csv("payments.csv"), recipe="recipe.json", stop="60%", alerts_per_day=5)
    >>> print(model)
    model      ...
    records    3,600, with ... cases; ...
    """
    options = fitting.FitOptions(
        method=method,
        features=None if features is None else path_of(features, "features"),
        policy=policy_of(alerts_per_day, threshold, zone, rank, rules),
        holdout=None if holdout is None else fraction_of(holdout, "holdout"),
        c=None if c is None else fraction_of(c, "c"),
        case_types=case_types.split(",") if isinstance(case_types, str) else case_types,
        seed=whole_of(seed, "seed", 0, 2**31),
        sampled=fraction_of(sampled, "sampled"),
        label_delay_ms=duration_ms_of(label_delay),
        thesis=thesis,
    )
    with reading() as scratch:
        history = history_of(scratch, data, labels, recipe, layout, start, stop, decimal, date_order)
        fitted = fitting.fit(history, options, MESSAGES)
    for doubt in fitted.doubts:
        MESSAGES.warn(doubt)
    return Model(fitted.model, summary="\n".join(fitted.summary))
