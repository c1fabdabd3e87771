"""The loop of the method: learn a record as unlabelled, and now and then replay a case."""

from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.jit import Bytes, Floats, Ints, kernel
from ccrwatch.model.core.arithmetic import sigmoid
from ccrwatch.model.core.objective import CLEARED, logit_gradient
from ccrwatch.model.learners.thesis.adagrad import Parameters, step_gamma, step_intercept, step_theta
from ccrwatch.model.learners.thesis.cases import CaseStore, count_record, draw, labelled_rate, oversampling
from ccrwatch.model.learners.thesis.features import Design, weighted_sum
from ccrwatch.model.learners.thesis.likelihood import gradients, link, prior_gradient
from ccrwatch.model.learners.thesis.predictor import calibrated
from ccrwatch.model.learners.thesis.settings import ThesisSettings

_CALIBRATION_CASES = 200  # the correction remembers about as much traffic as holds this many
_LARGEST_NUDGE = 0.03


class OnlineModel(NamedTuple):
    settings: ThesisSettings
    design: Design
    parameters: Parameters
    replay: CaseStore
    live: bool = True  # the unlabelled records include the cases whose labels are still to come


@kernel
def margin_of(design: Design, parameters: Parameters, row: Bytes) -> float:
    intercept: float = parameters.scalars[0].intercept
    return intercept + weighted_sum(design, parameters.theta, row)


@kernel
def learn_samples(
    model: OnlineModel, rows: Bytes, times_ms: Ints, weights: Floats, full_weight: float, least_weight: float
) -> None:
    """A sample of `full_weight` takes a whole step, so the steps add up to a uniform sample's."""
    gain = min(1 / _CALIBRATION_CASES, _LARGEST_NUDGE / least_weight)
    for index, weight in enumerate(weights):
        margin = margin_of(model.design, model.parameters, rows[index])
        count_record(model.replay.counters[0], model.replay.waiting, times_ms[index], weight)
        _keep_calibrated(model, margin, gain * weight)
        learn_unlabelled(model, rows[index], margin, weight / full_weight)


@kernel
def learn_unlabelled(model: OnlineModel, row: Bytes, margin: float, weight: float) -> None:
    counters = model.replay.counters[0]
    if counters.stored == 0:
        return  # with no case to balance them, these steps would only erase the model
    _present(model, row, margin, np.bool_(False), weight)
    counters.cases_due += weight * oversampling(counters, model.settings.case_every)[0]
    if counters.cases_due >= 1:
        learn_case(model, int(draw(counters) * counters.stored))


@kernel
def learn_case(model: OnlineModel, place: int) -> None:
    row = model.replay.rows[place]
    margin = margin_of(model.design, model.parameters, row)
    _present(model, row, margin, np.bool_(True), model.replay.weights[place])
    model.replay.counters[0].cases_due -= 1


@kernel
def learn_cleared(model: OnlineModel, row: Bytes) -> None:
    """One step on the likelihood 1 − f. Cleared records are no fair sample, so none is replayed."""
    settings, design, parameters, _, _ = model
    logit, link_slope = link(margin_of(design, parameters, row), settings.probit)
    slope = link_slope * logit_gradient(CLEARED, sigmoid(logit + settings.offset), parameters.scalars[0].c)
    step_intercept(settings, parameters.scalars[0], slope)
    step_theta(settings, design, parameters, row, slope)


@kernel
def _present(model: OnlineModel, row: Bytes, margin: float, is_case: np.bool_, weight: float) -> None:
    settings, scalars, counters = model.settings, model.parameters.scalars[0], model.replay.counters[0]
    logit, link_slope = link(margin, settings.probit)
    rho = oversampling(counters, settings.case_every)[1]
    slope = (
        weight * link_slope * gradients(bool(is_case), logit + settings.offset, scalars.c, rho, model.live)[0]
    )

    if settings.learns_c:
        # On the real stream's likelihood: oversampled cases would drown the prior.
        real_logit = calibrated(settings, logit, scalars)
        by_logit, by_gamma = gradients(bool(is_case), real_logit, scalars.c, 1.0, model.live)
        share = weight / rho if is_case else weight
        prior = prior_gradient(scalars.c, settings.prior_alpha, settings.prior_beta)
        prior_share = 0.0 if is_case else weight / max(counters.records, 1.0)  # once per data set
        step_gamma(settings, scalars, share * by_gamma + prior_share * prior, share * by_logit)

    step_intercept(settings, scalars, slope)
    if abs(slope) < settings.skip_below:  # the same step on average, for a fraction of the work
        if draw(counters) * settings.skip_below >= abs(slope):
            return
        slope = settings.skip_below if slope > 0 else -settings.skip_below
    step_theta(settings, model.design, model.parameters, row, slope)


@kernel
def _keep_calibrated(model: OnlineModel, margin: float, gain: float) -> None:
    """Nudge the correction until cf averages the real rate of labelled cases.

    The offset alone would do that if the model were true and θ free of noise.
    """
    scalars, counters = model.parameters.scalars[0], model.replay.counters[0]
    if counters.stored:
        f = sigmoid(calibrated(model.settings, link(margin, model.settings.probit)[0], scalars))
        scalars.correction -= gain * (scalars.c * f - labelled_rate(counters))
