"""The summary that `report` prints."""

from collections.abc import Iterator

from ccrwatch.worker.reports import words
from ccrwatch.worker.reports.live.results import Json


def summary(results: Json) -> Iterator[str]:
    for name, text in _lines(results):
        yield f"{name:<10} {text}"


def notes(results: Json) -> list[str]:
    """What the figures leave out."""
    found = []
    if earlier := results["earlier_cases"]:
        found.append(
            f"Not counted: {words.counted(earlier, 'case')} from before the first score that is kept."
        )
    if results["has_amounts"] and (unknown := results["cases_without_amount"]):
        found.append(f"The money leaves out {words.counted(unknown, 'case')} with no amount.")
    return found


def _lines(results: Json) -> Iterator[tuple[str, str]]:
    yield "period", f"{words.minute(results['start'])} to {words.minute(results['end'])} UTC"
    repeats = f", in {words.counted(results['reviews'], 'review')}" if results["repeats"] else ""
    yield "alerts", f"{results['alerts']:,}{repeats}; {results['alerts_unreviewed']:,} unreviewed"
    yield "decided", f"{results['fraud']:,} fraud, {results['genuine']:,} genuine"
    if precision := results["precision"]:
        text = f"{words.share_of(precision)} [{words.share_interval(precision)}] of the decided reviews"
        least = words.percent(results["fraud"] / results["reviews"])
        yield "precision", text + f"; at least {least} of all" * bool(results["open"])
    if results["open"]:
        worth = f" worth {words.money(results['money_open'])}" * results["has_amounts"]
        oldest = words.duration(results["oldest_open_s"])
        yield "open", f"{words.counted(results['open'], 'review')}{worth}; the oldest has waited {oldest}"
    if waits := results["time_to_verdict_s"]:
        yield (
            "verdict",
            f"after {words.duration(waits['median'])} (median); 90% within {words.duration(waits['p90'])}",
        )
    yield "cases", _caught(results) if results["cases"] else "none is confirmed yet"
    for row in results["by_type"] if len(results["by_type"]) > 1 else []:
        yield f"  {row['case_type'] or 'no type'}", _caught(row)
    if results["has_amounts"]:
        yield (
            "money",
            f"{words.money(results['money_caught'])} caught, {words.money(results['money_missed'])} missed",
        )
    for row in results["by_rule"]:
        decided = f"{row['fraud']:,} fraud, {row['genuine']:,} genuine"
        yield "rule", f"{row['rule']}: {words.counted(row['reviews'], 'review')}; {decided}"
    for note in notes(results):
        yield "note", note


def _caught(row: Json) -> str:
    recall = f"{words.share_of(row['recall'])} [{words.share_interval(row['recall'])}]"
    return f"{row['caught']:,} caught, {row['missed']:,} missed: {recall}"
