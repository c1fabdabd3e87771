from dataclasses import replace

import numpy as np
import pytest

from ccrwatch.model.core.objective import CASE
from ccrwatch.model.sampling.history import draw_stratified
from tests.model.thesis.histories import history_of, saturating

RECORDS, DELAY = 40_000, 10_000  # a record's time is its number
STREAM = saturating(RECORDS, 1.0, 0)


def rate_of_cases(history):
    thinning, parts = draw_stratified(history, 1000, 10_000, np.random.default_rng(0))
    status = np.concatenate([part.status for part in parts])
    return thinning.weights(status)[status == CASE].sum() / thinning.weights(status).sum()


def test_labels_that_are_still_to_come_do_not_make_cases_look_rarer():
    arrivals = np.arange(RECORDS) + np.random.default_rng(1).uniform(0, 2 * DELAY, RECORDS)
    known = STREAM._replace(labelled=STREAM.labelled & (arrivals <= RECORDS))
    history, true_rate = history_of(known, label_delay_ms=DELAY), STREAM.labelled.mean()
    assert rate_of_cases(history) < 0.8 * true_rate
    assert rate_of_cases(replace(history, labels_until_ms=RECORDS)) == pytest.approx(true_rate, rel=0.06)
