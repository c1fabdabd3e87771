"""The whole of a backtest's results. docs/backtest.md lists the fields."""

from __future__ import annotations

import numpy as np

from ccrwatch.ingest.times import format_time
from ccrwatch.model.sampling.delay import MATURE_SHARE, arrived_shares
from ccrwatch.model.scoring.policy import RANKS, Policy
from ccrwatch.worker.replay.replay import Plan, Replay
from ccrwatch.worker.reports.backtest.results import behaviour
from ccrwatch.worker.reports.backtest.results.detection import Detection, Json
from ccrwatch.worker.reports.backtest.results.evidence import Evidence
from ccrwatch.worker.reports.backtest.results.workload import Workload
from ccrwatch.worker.reports.words import counted, minute, percent

FORMAT = 1
_UNLIKE_TRAFFIC = 4.0  # times more, or fewer, records a day than the model's history had
_FEW_CASES = 30
_COMPARED = (
    *("alerts", "alerts_per_day", "reviews", "reviews_per_day", "caught", "recall", "precision"),
    *("money_caught", "money_missed", "money_share"),
)


def judge(replay: Replay, evidence: Evidence) -> Json:
    """Curves, features, drift and missed cases are there only if the plan explains."""
    plan, period, named = replay.plan, evidence.calendar.period(), evidence.named
    labelling = plan.labelling
    as_of_ms = max(period.end_ms, labelling.latest_ms or period.end_ms)
    immature = _immature_days(replay, evidence, as_of_ms)
    results = {
        "format": FORMAT,
        "source": replay.stream.name,
        "partitions": replay.stream.partitions,
        "sampled": plan.sampled,
        "in_sample": plan.in_sample,
        "start": format_time(period.start_ms),
        "end": format_time(period.end_ms),
        "days": period.days,
        "zone": next(iter(plan.models.values())).policy.zone,
        "records": replay.records,
        "records_skipped": replay.skipped,
        "judged_by": "truth" if labelling.truth is not None else "labels" if labelling.labels.by_id else None,
        "cases": int(named.is_case.sum()),
        "cleared": int(named.is_cleared.sum()),
        "labels_as_of": format_time(as_of_ms),
        "immature_days": len(immature),
        "models": [_judge_model(replay, evidence, name, immature) for name in plan.models],
    }
    return results | {"notes": [*_range_notes(replay, results), *_label_notes(replay, evidence, results)]}


def _judge_model(replay: Replay, evidence: Evidence, name: str, immature: set[int]) -> Json:
    plan, named = replay.plan, evidence.named
    number, model, run = list(plan.models).index(name), plan.models[name], replay.runs[name]
    detection, training = Detection(evidence, number, 1 / plan.sampled), model.training
    workload, rules, cards = (
        Workload(evidence, number, 1 / plan.sampled),
        evidence.rules[number],
        evidence.cards[number],
    )
    overall = workload.overall() | detection.overall()
    is_caught, first_caught = named.alerts[named.is_case, number], named.alerts[named.is_case, 0]
    found = {
        "name": name,
        "id": plan.model_ids[name],
        "method": training.method,
        "frozen": model.frozen,
        "verdicts_learned": run.verdicts_learned,
        "policy": _described(model.policy),
        "entity": model.recipe.entities[0] if model.recipe and evidence.has_entities[number] else None,
        "training": {
            "start": format_time(training.start_ms),
            "end": format_time(training.end_ms),
            "records": training.records,
            "cases": training.cases,
            "labels_until": format_time(training.verdicts_until_ms),
        },
        **overall,
        "precision_is_lower_bound": plan.labelling.truth is None and overall["alerts_unreviewed"] > 0,
        "gained_on_first": int((is_caught & ~first_caught).sum()),
        "lost_on_first": int((~is_caught & first_caught).sum()),
        "by_type": workload.by_type(),
        "card_precision": None if cards.mean is None else {"k": cards.k, "mean": cards.mean},
        "by_rank": _by_rank(plan, evidence, name, overall),
        "rules": rules.rows(1 / plan.sampled, evidence.has_amounts[number]) if rules else [],
        "if_frozen": _if_frozen(plan, evidence, name),
    }
    if evidence.drift_sample is None:
        return found
    budget = model.policy.alerts_per_day if model.policy.threshold is None else overall["alerts_per_day"]
    return found | {
        "by_day": workload.by_day(immature),
        "thresholds": detection.thresholds(budget),
        "curve": detection.curve(),
        "distribution": detection.distribution(),
        "calibration": detection.calibration(),
        "learning": behaviour.learning(run),
        "features": behaviour.top_features(model, run, evidence.leading_reasons[number]),
        "drift": behaviour.drift(model, evidence.drift_sample.codes()[:, plan.slots_of(model)].copy()),
        "examples": [
            {
                "id": each.id,
                "time": format_time(each.time_ms),
                "case_type": each.case_type,
                "score": each.score,
                "reasons": each.reasons,
            }
            for each in evidence.examples[number]
        ],
        "missed": detection.missed(),
    }


def _if_frozen(plan: Plan, evidence: Evidence, name: str) -> Json | None:
    if name not in plan.if_frozen:
        return None
    run = evidence, len(plan.models) + plan.if_frozen.index(name), 1 / plan.sampled
    overall = Workload(*run).overall() | Detection(*run).overall()
    return {key: overall[key] for key in (*_COMPARED, "auc", "average_precision")}


def _by_rank(plan: Plan, evidence: Evidence, name: str, own: Json) -> Json | None:
    if name not in plan.reranked or own["money_share"] is None:
        return None
    other = Workload(evidence, evidence.models + plan.reranked.index(name), 1 / plan.sampled).overall()
    own_rank = plan.models[name].policy.rank
    return {rank: {key: (own if rank == own_rank else other)[key] for key in _COMPARED} for rank in RANKS}


def _described(policy: Policy) -> Json:
    return vars(policy) | {"rules": policy.rules.names if policy.rules else [], "text": str(policy)}


def _immature_days(replay: Replay, evidence: Evidence, as_of_ms: int) -> set[int]:
    labelling, named, extents_ms = replay.plan.labelling, evidence.named, evidence.calendar.extents_ms
    if labelling.truth is not None or not labelling.labels.by_id:
        return set()
    delays_ms = named.delays_ms[named.is_case] if named.is_case.any() else np.array([labelling.delay_ms])
    middles_ms = np.array([(first_ms + last_ms) // 2 for first_ms, last_ms in extents_ms.values()])
    shares = arrived_shares(middles_ms, delays_ms, as_of_ms)
    return {day for day, share in zip(extents_ms, shares, strict=True) if share < MATURE_SHARE}


def _range_notes(replay: Replay, results: Json) -> list[str]:
    plan, notes = replay.plan, [*replay.stream.notes(), *replay.plan.labelling.notes, *replay.plan.notes]
    if replay.skipped:
        notes.append(
            f"Skipped {replay.skipped:,} records in the training range ({replay.training_ranges}); "
            "--in-sample scores them too."
        )
    if plan.in_sample:
        notes.append("The training range is not skipped: any record that a model was fitted on flatters it.")
    if replay.before_training:
        notes.append(
            f"{replay.before_training:,} records predate the training range: the fit knew their future."
        )
    if replay.scored_in_hindsight:
        notes.append(f"{replay.scored_in_hindsight:,} records came late, after labels newer than themselves.")
    if plan.sampled < 1:
        notes.append(f"Alerts and precision are scaled up from a sample of {plan.sampled:g} of the traffic.")
    for model, found in zip(plan.models.values(), results["models"], strict=True):
        if model.has_entity and found["entity"] is None:
            notes.append(f"These records carry no entity, so {found['name']} has no repeats; a table would.")
    per_day = results["models"][0]["records"] / results["days"]
    for name, model in plan.models.items():
        expected = model.rhythm.per_day
        if results["days"] >= 1 and not 1 / _UNLIKE_TRAFFIC < per_day / expected < _UNLIKE_TRAFFIC:
            notes.append(
                f"These are {per_day:,.0f} records a day, and {name} was fitted on {expected:,.0f}. "
                "If either is a sample, give it --sampled."
            )
        elif model.policy.threshold is None and model.policy.alerts_per_day >= expected:
            notes.append(
                f"The budget of {name} ({model.policy}) covers all {expected:,.0f} records a day; "
                "set --alerts-per-day."
            )
    return notes


def _label_notes(replay: Replay, evidence: Evidence, results: Json) -> list[str]:
    labelling, notes = replay.plan.labelling, []
    if results["judged_by"] is None:
        return ["No labels were given, so nothing says which alerts were right: add --labels or --truth."]
    if not results["cases"]:
        if len(evidence.named.ids) or not labelling.judge.by_id:
            return [f"None of these records is a case by the {results['judged_by']}."]
        example = next(iter(labelling.judge.by_id))
        return [f"No id in the {results['judged_by']}, such as {example!r}, is among these records."]
    if results["cases"] < _FEW_CASES:
        notes.append(f"The figures rest on only {counted(results['cases'], 'case')}: mind the intervals.")
    for model in results["models"]:
        if model["policy"]["threshold"] is None and model["alerts"] < results["cases"]:
            notes.append(
                f"{model['name']} raised fewer alerts than there are cases, so it could catch at most "
                f"{percent(model['alerts'] / results['cases'])}; --alerts-per-day raises the budget."
            )
    if evidence.cases_outside_truth:
        notes.append(
            f"{evidence.cases_outside_truth:,} labelled cases are not in the truth, so they do not count; "
            "to count them, give the labels as --truth as well."
        )
    if results["immature_days"]:
        notes.append(
            f"The labels go up to {minute(results['labels_as_of'])} UTC, so those of the last "
            f"{counted(results['immature_days'], 'day')} may not all have arrived."
        )
    return notes
