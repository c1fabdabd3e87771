"""The models' history and the shadow's comparison, in words and rows."""

from __future__ import annotations

from collections.abc import Iterator

from ccrwatch.ingest.times import format_time
from ccrwatch.model.evaluation.intervals import Estimate
from ccrwatch.model.scoring.fitted import Training
from ccrwatch.worker.admin.comparison import CAVEAT, Comparison
from ccrwatch.worker.admin.tenures import Tenure
from ccrwatch.worker.reports.words import counted, minute

TENURE_COLUMNS = {
    **dict.fromkeys(("model", "role", "since", "until", "start", "method"), str),
    **{"frozen": bool, "trained_from": str, "trained_to": str, "cases": int, "alerts": str},
}


def moment(time_ms: int) -> str:
    return minute(format_time(time_ms))


def fitted_on(training: Training) -> str:
    days = " to ".join(format_time(each)[:10] for each in (training.start_ms, training.end_ms))
    return f"{days}, {counted(training.cases, 'case')}"


def tenure_row(tenure: Tenure) -> dict[str, object]:
    return {
        "model": tenure.model,
        "role": tenure.role,
        "since": format_time(tenure.since_ms),
        "until": None if tenure.until_ms is None else format_time(tenure.until_ms),
        "start": tenure.start,
        "method": tenure.training.method,
        "frozen": tenure.frozen,
        "trained_from": format_time(tenure.training.start_ms),
        "trained_to": format_time(tenure.training.end_ms),
        "cases": tenure.training.cases,
        "alerts": tenure.policy,
    }


def comparison_heading(comparison: Comparison) -> str:
    if comparison.start_ms is None or comparison.end_ms is None:
        return "Neither model has raised an alert on new records since the shadow started."
    ended = ", which has ended" * comparison.has_ended
    return (
        f"The live model and its shadow{ended}, from {moment(comparison.start_ms)} to "
        f"{moment(comparison.end_ms)} UTC, at the same budget: {counted(comparison.reviews, 'review')} each. "
        f"Confirmed cases in that time: {comparison.known_cases:,}."
    )


def comparison_findings(comparison: Comparison) -> Iterator[str]:
    live, shadow, cases = comparison.live, comparison.shadow, comparison.more_cases
    if live.cases or shadow.cases:
        yield _difference("cases", cases)
        if comparison.more_money:
            yield _difference("money", comparison.more_money)
    else:
        yield "No alert of either has been confirmed yet, so there is no difference to measure."
    if live.raised != shadow.raised:
        name, side = ("live model", live) if live.raised > shadow.raised else ("shadow", shadow)
        extra = side.raised - comparison.reviews
        yield f"The {name} raised {side.raised:,} reviews, so its lowest {extra:,} are left out."
    if comparison.fitted_on:
        alerts = counted(comparison.fitted_on, "alert")
        yield f"Left out: {alerts} on records that lie within the shadow's own history."
    yield CAVEAT


def _difference(what: str, more: Estimate) -> str:
    reading = (
        "the shadow is ahead"
        if more["low"] > 0
        else "the live model is ahead"
        if more["high"] < 0
        else "too close to call"
    )
    value, low, high = (f"{round(each):+,}" for each in (more["value"], more["low"], more["high"]))
    return f"Difference in {what}, shadow less live: {value} (95% interval {low} to {high}): {reading}."
