"""The summary that `backtest` prints."""

from collections.abc import Iterator

from ccrwatch.model.scoring.policy import Policy
from ccrwatch.worker.reports import words
from ccrwatch.worker.reports.backtest.results.detection import Json


def summary(results: Json) -> Iterator[str]:
    span = f"{words.minute(results['start'])} to {words.minute(results['end'])} UTC"
    yield _line("records", f"{results['records']:,} from {span} ({words.amount(results['days'])} days)")
    if results["judged_by"]:
        yield _line(
            "cases", f"{results['cases']:,}, by the {results['judged_by']}; 95% intervals in brackets"
        )
    for model in results["models"]:
        yield ""
        yield from _model_lines(model, results)


def _model_lines(model: Json, results: Json) -> Iterator[str]:
    learns = "frozen" if model["frozen"] else f"learned {words.counted(model['verdicts_learned'], 'verdict')}"
    yield _line("model", f"{model['name']} ({model['id']}), {learns}")
    rate = f"{words.amount(model['alerts_per_day'])} a day"
    yield _line("alerts", f"{model['alerts']:,}, or {rate}; asked for {Policy(**model['policy'])}")
    if not results["cases"]:
        yield _line("expected", f"the scores add up to {words.amount(model['predicted_cases'])} cases")
        return
    yield _line("caught", _caught(model))
    for row in model["by_type"] if len(model["by_type"]) > 1 else []:
        yield _line(f"  {row['case_type'] or 'no type'}", _caught(row))
    first = results["models"][0]
    if model is not first:
        changes = (
            f"{words.counted(model['gained_on_first'], 'case')} gained and {model['lost_on_first']:,} lost"
        )
        yield _line("compared", f"{changes}, against {first['name']}")
    if precision := model["precision"]:
        text = f"{words.share_of(precision)} [{words.share_interval(precision)}]"
        if model["precision_is_lower_bound"]:
            text += f", a lower bound: no verdict on {words.counted(model['alerts_unreviewed'], 'alert')}"
        yield _line("precision", text)
    for name, key in (("AUC", "auc"), ("AP", "average_precision")):
        if model[key]:
            yield _line(name, f"{words.area_of(model[key])} [{words.area_interval(model[key])}]")
    if frozen := model["if_frozen"]:
        areas = f"AUC {words.area_of(frozen['auc'])}, AP {words.area_of(frozen['average_precision'])}"
        yield _line("if frozen", f"caught {frozen['caught']:,} with {frozen['alerts']:,} alerts; {areas}")


def _caught(row: Json) -> str:
    recall = f"{words.share_of(row['recall'])} [{words.share_interval(row['recall'])}]"
    return f"{row['caught']:,} of {row['cases']:,}: {recall}"


def _line(name: str, text: str) -> str:
    return f"{name:<10} {text}"
