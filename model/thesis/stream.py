"""The loop of the method: score a record, learn it as unlabelled, and now and then replay a case.

`live` says that the unlabelled records include the cases whose labels are still to come.
"""

from typing import NamedTuple

import numpy as np

from ingest.jit import Bytes, Floats, Ints, kernel
from model.arithmetic import log, sigmoid
from model.objective import CLEARED, logit_gradient
from model.thesis.adagrad import Parameters, step_gamma, step_intercept, step_theta
from model.thesis.features import Design, weighted_sum
from model.thesis.likelihood import gradients, link, prior_gradient
from model.thesis.replay import Replay, count_record, draw, oversampling
from model.thesis.settings import Settings


class Model(NamedTuple):
    settings: Settings
    design: Design
    parameters: Parameters
    replay: Replay


@kernel
def score_of(settings: Settings, margin: float, c: float) -> float:
    """The logit that is published."""
    logit = link(margin, settings.probit)[0] + settings.offset
    return logit + log(1 - c) if settings.given_unlabelled else logit


@kernel
def margin_of(design: Design, parameters: Parameters, row: Bytes) -> float:
    intercept: float = parameters.scalars[0].intercept
    return intercept + weighted_sum(design, parameters.theta, row)


@kernel
def score_rows(settings: Settings, design: Design, parameters: Parameters, rows: Bytes) -> Floats:
    logits = np.empty(len(rows))
    for index in range(len(rows)):
        logits[index] = score_of(
            settings, margin_of(design, parameters, rows[index]), parameters.scalars[0].c
        )
    return logits


@kernel
def score_and_learn(
    model: Model, rows: Bytes, clock_ms: Ints, weight: float, stop_from: float, logits: Floats
) -> int:
    """Fill `logits`. Stops before learning a record that reaches `stop_from`, and returns its row."""
    settings, design, parameters, replay = model
    for index in range(len(rows)):
        margin = margin_of(design, parameters, rows[index])
        logits[index] = score_of(settings, margin, parameters.scalars[0].c)
        if logits[index] >= stop_from:
            return index
        count_record(replay.counters[0], replay.waiting, clock_ms[index], weight)
        learn_unlabelled(model, rows[index], margin, np.bool_(True))
    return len(rows)


@kernel
def learn_unlabelled(model: Model, row: Bytes, margin: float, live: bool) -> None:
    counters = model.replay.counters[0]
    if counters.stored == 0:
        return  # with no case to balance them, these steps would only erase the model
    _present(model, row, margin, np.bool_(False), 1.0, live)
    counters.cases_due += oversampling(counters, model.settings.case_every)[0]
    if counters.cases_due >= 1:
        learn_case(model, int(draw(counters) * counters.stored), live)


@kernel
def learn_case(model: Model, place: int, live: bool) -> None:
    row = model.replay.rows[place]
    margin = margin_of(model.design, model.parameters, row)
    _present(model, row, margin, np.bool_(True), model.replay.weights[place], live)
    model.replay.counters[0].cases_due -= 1


@kernel
def learn_cleared(model: Model, row: Bytes) -> None:
    """One step on the likelihood 1 − f. Cleared records are no fair sample, so none is replayed."""
    settings, design, parameters, _ = model
    logit, link_slope = link(margin_of(design, parameters, row), settings.probit)
    slope = link_slope * logit_gradient(CLEARED, sigmoid(logit + settings.offset), parameters.scalars[0].c)
    step_intercept(settings, parameters.scalars[0], slope)
    step_theta(settings, design, parameters, row, slope)


@kernel
def _present(model: Model, row: Bytes, margin: float, is_case: bool, weight: float, live: bool) -> None:
    settings, scalars, counters = model.settings, model.parameters.scalars[0], model.replay.counters[0]
    logit, link_slope = link(margin, settings.probit)
    rho = oversampling(counters, settings.case_every)[1]
    by_logit, by_gamma = gradients(is_case, logit + settings.offset, scalars.c, rho, live)
    slope = weight * by_logit * link_slope

    step_intercept(settings, scalars, slope)
    if settings.learns_c:
        prior = prior_gradient(scalars.c, settings.prior_alpha, settings.prior_beta)
        prior_share = 0.0 if is_case else 1 / max(counters.records, 1.0)  # once per data set
        step_gamma(settings, scalars, weight * by_gamma + prior_share * prior, slope)

    if abs(slope) < settings.skip_below:  # the same step on average, for a fraction of the work
        if draw(counters) * settings.skip_below >= abs(slope):
            return
        slope = settings.skip_below if slope > 0 else -settings.skip_below
    step_theta(settings, model.design, model.parameters, row, slope)
