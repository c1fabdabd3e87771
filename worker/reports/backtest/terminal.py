"""The summary that `backtest` prints."""

from collections.abc import Iterator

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
    rate = f"{model['reviews']:,}, or {words.amount(model['reviews_per_day'])} a day"
    yield _line("reviews" if model["entity"] else "alerts", f"{rate}; asked for {model['policy']['text']}")
    if model["entity"]:
        yield _line("alerts", f"{model['alerts']:,}, of which {words.counted(model['repeats'], 'repeat')}")
    if results["cases"]:
        yield from _detection_lines(model, results)
    else:
        yield _line("expected", f"the scores add up to {words.amount(model['predicted_cases'])} cases")
    for rule in model["rules"]:
        yield _line("rule", _rule(rule, bool(results["cases"])))


def _detection_lines(model: Json, results: Json) -> Iterator[str]:
    yield _line("caught", _caught(model))
    for row in model["by_type"] if len(model["by_type"]) > 1 else []:
        yield _line(f"  {row['case_type'] or 'no type'}", _caught(row))
    yield from _money_lines(model)
    if entities := model["entities"]:
        text = f"{_caught(entities | {'cases': entities['with_cases']})}, by {model['entity']}"
        if cards := model["card_precision"]:
            text += f"; card precision at {cards['k']:,}: {words.percent(cards['mean'])}"
        yield _line("entities", text)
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
        spent = words.counted(frozen["reviews"], "review" if model["entity"] else "alert")
        yield _line("if frozen", f"caught {frozen['caught']:,} with {spent}; {areas}")


def _money_lines(model: Json) -> Iterator[str]:
    if model["money_share"] is not None:
        yield _line("money", f"{_money_caught(model)} caught, {words.money(model['money_missed'])} missed")
    for rank, row in (model["by_rank"] or {}).items():
        spent = words.counted(row["reviews"], "review")
        yield _line(
            f"  by {rank}", f"{_money_caught(row)} in {words.counted(row['caught'], 'case')}, with {spent}"
        )


def _money_caught(row: Json) -> str:
    return f"{words.money(row['money_caught'])} ({words.percent(row['money_share'])})"


def _rule(rule: Json, has_cases: bool) -> str:
    def cases(count: str, money: str) -> str:
        worth = "" if rule[money] is None else f" worth {words.money(rule[money])}"
        return words.counted(rule[count], "case") + worth

    hits = words.counted(rule["hits"], "hit")
    if rule["action"] == "always":
        change = f"added {words.counted(rule['reviews_added'], 'review')}"
        effect = f"gained {cases('cases_gained', 'money_gained')}"
    else:
        change = f"held back {words.counted(rule['alerts_held'], 'alert')}"
        effect = f"hid {cases('cases_hidden', 'money_hidden')}"
    if has_cases:
        hits += f" with {cases('cases', 'money')}, precision {words.share_of(rule['precision'])}"
        change += f" and {effect}"
    return f"{rule['name']} ({rule['action']}): {hits}; {change}"


def _caught(row: Json) -> str:
    recall = f"{words.share_of(row['recall'])} [{words.share_interval(row['recall'])}]"
    return f"{row['caught']:,} of {row['cases']:,}: {recall}"


def _line(name: str, text: str) -> str:
    return f"{name:<10} {text}"
