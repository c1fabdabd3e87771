"""Try a model against the live one, before it takes its place.

Only a model that is far worse fails. Confirmed cases decide if they can, then the live model's scores on
recent traffic, and for a model that cannot read that traffic, the scores of its own fit.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.batch import id_key
from ccrwatch.ingest.codes import CODES
from ccrwatch.ingest.jit import Bytes, Floats
from ccrwatch.ingest.verdict import Finding
from ccrwatch.model.core.learner import Predictor
from ccrwatch.model.evaluation.lift import expected_lift, lifts, typical_rank
from ccrwatch.model.scoring.budget import BINS_PER_LOGIT, LOWEST_LOGIT
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.worker.admin.latest_input import latest_messages, parse_runs
from ccrwatch.worker.kafka.feeds import Feeds

RECORDS, FEWEST_RECORDS = 10_000, 300
VERDICTS, FEWEST_CASES = 5000, 8

# The least part of the live model's lift that passes, by what it is measured on.
_SURELY_ON_CASES, _ON_CASES = 1 / 2, 1 / 3  # between these, the traffic decides
_ON_TRAFFIC, _ON_DRAWN_TRAFFIC = 0.3, 0.18
_ON_ITS_OWN_FIT = 0.45
_FLAT = 0.2  # scores that themselves promise less than this part rank by noise
_STANDARD_ERRORS = 2.0


class Contender(NamedTuple):
    model: Model
    predictor: Predictor  # with what it has learned


class Outcome(NamedTuple):
    passes: bool
    finding: str


def try_model(new: Contender, live: Contender, feeds: Feeds) -> Outcome:
    if new.model.layout.recipe != live.model.layout.recipe:
        return judge_by_fit(new.model, live.model)
    wider = max(new.model, live.model, key=lambda model: model.features)
    batches = [each.batch.codes for each in parse_runs(latest_messages(feeds.reader, RECORDS), wider)]
    traffic = np.concatenate([np.zeros((0, wider.features), np.uint8), *batches])
    return judge(new, live, traffic, _recent_cases(feeds, wider, _as_fitted(live.model)))


def judge(new: Contender, live: Contender, traffic: Bytes, cases: Bytes) -> Outcome:
    """`cases` are those that the live model's fit has not seen."""
    is_drawn = len(traffic) < FEWEST_RECORDS
    if is_drawn:
        traffic = _drawn_traffic(max(live.model, new.model, key=lambda model: model.features))
    # The live learner has learned these very cases, so only its file can be held against another on them.
    fitted = live._replace(predictor=_as_fitted(live.model).new_learner().predictor)
    by_new, by_live, by_fitted = (_logits(each, traffic) for each in (new, live, fitted))
    if len(cases) >= FEWEST_CASES:
        new_lifts, live_lifts = lifts(_logits(new, cases), by_new), lifts(_logits(fitted, cases), by_fitted)
        if outcome := _judge_by_cases(new_lifts, live_lifts, expected_lift(by_fitted, by_fitted)):
            return outcome
    return _judge_by_agreement(by_new, by_live, by_fitted, is_drawn)


def judge_by_fit(new: Model, live: Model) -> Outcome:
    own, theirs = (expected_lift(logits, logits) for logits in map(_fitted_logits, (new, live)))
    finding = (
        f"it has another recipe, so it cannot be tried on the live records; by the scores of its own fit, "
        f"a typical case ranks in {_top(own)} of the traffic, and by the live model's in {_top(theirs)}"
    )
    return Outcome(own >= _ON_ITS_OWN_FIT * theirs, finding)


def _judge_by_cases(new: Floats, live: Floats, promised: float) -> Outcome | None:
    """None if chance could explain either answer."""
    finding = (
        f"of {len(new):,} recent cases, it ranks a typical one in {_top(new.mean())} of the traffic, "
        f"and the live model as fitted in {_top(live.mean())}"
    )
    if _is_above_zero(new) and _is_above_zero(new - _SURELY_ON_CASES * live):
        return Outcome(True, finding)
    if not _is_above_zero(live):
        return None
    # Cases found through the live model's alerts flatter it, so it counts for no more than it promises.
    credit = min(promised / float(live.mean()), 1.0)
    return Outcome(False, finding) if _is_above_zero(_ON_CASES * credit * live - new) else None


def _judge_by_agreement(new: Floats, live: Floats, fitted: Floats, is_drawn: bool) -> Outcome:
    """Two models that found the same signal suspect the same records. If not, the surer one is believed."""
    own, theirs = expected_lift(new, new), expected_lift(live, live)
    agreement = max(
        expected_lift(new, each) / max(expected_lift(each, each), 1e-9) for each in (live, fitted)
    )
    where = "records drawn like its history" if is_drawn else f"{len(new):,} recent records"
    start = f"no verdicts settle it; on {where}"
    if own < _FLAT * theirs:
        promises = f"a typical case in {_top(own)}, and the live model's in {_top(theirs)}"
        return Outcome(False, f"{start}, its own scores expect {promises}")
    agrees = agreement >= (_ON_DRAWN_TRAFFIC if is_drawn else _ON_TRAFFIC)
    finding = (
        f"{start}, it ranks what the live model suspects in {_top(expected_lift(new, live))}, "
        f"and the live model in {_top(theirs)}"
    )
    if not agrees and own > theirs:
        return Outcome(True, f"{finding}; they disagree, but its own scores single out cases more sharply")
    return Outcome(agrees, finding)


def _is_above_zero(values: Floats) -> bool:
    # A few equal values are no proof that there is no spread: chance alone has one of 1.
    variance = (float(values.var()) * len(values) + 1) / len(values)
    return bool(values.mean() > _STANDARD_ERRORS * math.sqrt(variance / (len(values) - 1)))


def _top(lift: float) -> str:
    return f"the top {min(typical_rank(lift), 1):.1%}"


def _logits(contender: Contender, codes: Bytes) -> Floats:
    return contender.predictor.score(np.ascontiguousarray(codes[:, : contender.model.features]))


def _as_fitted(model: Model) -> Model:
    return Model.unseal(model.origin) if model.origin else model


def _fitted_logits(model: Model) -> Floats:
    """Evenly spaced quantiles of its history's."""
    shares = np.cumsum(model.logit_shares)
    bins = shares.searchsorted((np.arange(RECORDS) + 0.5) / RECORDS * shares[-1])
    return np.asarray(LOWEST_LOGIT + (bins + 0.5) / BINS_PER_LOGIT)


def _drawn_traffic(model: Model) -> Bytes:
    """Each feature by its own frequencies in the model's history."""
    random, statistics = np.random.default_rng(0), model.statistics
    columns = [
        random.choice(CODES, RECORDS, p=counts / counts.sum()).astype(np.uint8)
        for counts in statistics.counts
    ]
    return np.column_stack([columns[original] for original in statistics.copy_of])


def _recent_cases(feeds: Feeds, reading: Model, fitted: Model) -> Bytes:
    span, ledger = feeds.cluster.span(feeds.topics.cases, 0)[-VERDICTS:], fitted.new_ledger()
    standing = {case.verdict.id: case.verdict for case in feeds.cases(span, reading) if case.verdict}
    rows = [
        verdict.codes
        for verdict in standing.values()
        if verdict.finding == Finding.CASE
        and verdict.codes is not None
        and ledger.finding(id_key(verdict.id)) is None
    ]
    return np.array(rows, np.uint8).reshape(len(rows), reading.features)
