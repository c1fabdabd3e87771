"""`fit` makes a useful model, or says why it cannot."""

import re

import numpy as np
import pytest
from scipy.special import expit

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.files import CcrFile
from ccrwatch.ingest.labels import read_labels
from ccrwatch.model.learners.boosted.fitting import DEFAULT_C
from ccrwatch.worker.jobs.model_files import read_model
from tests.commands import ccrwatch


@pytest.fixture
def fit(bank, tmp_path):
    """On the first thousand live records, with these lines as the labels."""
    records = bank.write(tmp_path / "records.ccr", slice(1000))

    def fit(lines, *flags, fails=False):
        (tmp_path / "labels.csv").write_text("\n".join(lines))
        arguments = records, "--labels", tmp_path / "labels.csv", "-o", tmp_path / "model", *flags
        result = ccrwatch("fit", *arguments, fails=fails)
        assert (tmp_path / "model").exists() != fails
        return result.stderr

    return fit


@pytest.mark.parametrize("method", ["default", "thesis"])
def test_a_history_that_can_teach_nothing_is_refused(fit, bank, method):
    for lines, cause in [
        (["id"], "the labels name no case"),
        (["id,verdict", f"{bank.ids()[0]},cleared"], "the labels name no case"),
        (["id", "stranger"], "none of the 1 labelled ids, such as 'stranger', matches"),
        (["id", *bank.ids(0, 1000)], "all 1,000 records are cases"),
    ]:
        assert cause in fit(lines, "--method", method, fails=True)


def test_few_cases_and_ids_that_match_nothing_are_counted(fit, bank):
    warnings = fit(["id", *bank.ids(0, 5), "stranger", "another"], "--alerts-per-day", 5)
    assert "2 of 7 labelled ids match no record" in warnings
    assert "only 5 labelled cases" in warnings
    assert "too short to place the threshold" in warnings


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--lambda", 3], "--lambda belongs to the thesis's methods"),
        (["--method", "em", "--features", "x.json"], "--features has a learner of its own"),
        (["--case-types", "Z9"], "no record in the range is a case of type Z9"),
    ],
)
def test_options_that_cannot_apply_are_refused(fit, bank, flags, cause):
    assert cause in fit(["id", *bank.ids(0, 5)], *flags, fails=True)


def test_a_holdout_is_tested_on_and_never_fitted_on(bank, tmp_path):
    arguments = "fit", bank.history, "--labels", bank.labels, "-o"
    printed = ccrwatch(*arguments, tmp_path / "held", "--holdout", "25%").stdout
    ccrwatch(*arguments, tmp_path / "cut", "--to", "75%")
    held, cut = (read_model(tmp_path / name) for name in ("held", "cut"))
    assert (held.training.records, held.packed_learner) == (9000, cut.packed_learner)
    train, test = (float(re.search(rf"{part} +AUC ([\d.]+)", printed)[1]) for part in ("train", "test"))
    assert 0.8 < test < train


def test_a_sample_is_weighted_up_to_the_whole_stream(bank):
    whole, sample = (read_model(path) for path in (bank.model, bank.fit("tenth", "--sampled", "1/10")))
    history = Batch.join(list(CcrFile(bank.history).batches()))
    is_labelled = np.isin(history.ids.astype(str), list(read_labels([bank.labels]).by_id))
    predicted = np.where(is_labelled, 1, 10) @ expit(sample.new_learner().predictor.score(history.codes))
    assert predicted == pytest.approx(is_labelled.sum() / DEFAULT_C, rel=0.25)
    assert sample.rhythm.per_day == pytest.approx(10 * whole.rhythm.per_day, rel=0.03)
