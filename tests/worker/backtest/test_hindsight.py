"""Neither a fit nor a comparison knows what came later, and learning is judged beside not learning."""

from dataclasses import replace

import pytest

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.labels import Label, read_labels, write_labels
from ccrwatch.ingest.times import format_time
from ccrwatch.worker.jobs.model_files import read_model, write_model
from tests.commands import ccrwatch
from tests.worker.backtest.runs import backtest


@pytest.fixture(scope="module")
def verdicts(bank):
    return [verdict for _, verdict in read_labels([bank.labels]).verdicts(bank.records, 0)]


@pytest.fixture(scope="module")
def cut_ms(bank):
    return int(bank.records.times_ms[7199])


@pytest.fixture(scope="module")
def candidate(bank):
    ccrwatch("fit", bank.live, "--labels", bank.labels, "--to", "60%", "-o", bank.folder / "candidate")
    return bank.folder / "candidate"


def test_a_fit_gets_only_the_labels_that_had_come_by_its_end(bank, verdicts, cut_ms, candidate, tmp_path):
    known = [each for each in verdicts if each.labelled_at_ms <= cut_ms]
    assert len(known) < sum(each.time_ms <= cut_ms for each in verdicts)
    write_labels(tmp_path / "known.csv", known)
    ccrwatch("fit", bank.live, "--labels", tmp_path / "known.csv", "--to", "60%", "-o", tmp_path / "model")
    assert read_model(candidate).id == read_model(tmp_path / "model").id
    assert read_model(candidate).training.verdicts_until_ms == cut_ms

    until_ms = cut_ms + DAY_MS
    ccrwatch(
        "fit", bank.live, "--labels", bank.labels, "--to", format_time(until_ms), "-o", tmp_path / "model"
    )
    training = read_model(tmp_path / "model").training
    cases = sum(each.finding == "case" and each.labelled_at_ms <= until_ms for each in verdicts)
    assert (training.cases, training.verdicts_until_ms) == (cases, until_ms)


def test_labels_without_a_time_all_count_and_only_strangers_get_a_warning(bank, verdicts, cut_ms, tmp_path):
    labels = [Label(each.id) for each in verdicts]
    flags = bank.live, "--labels", tmp_path / "labels.csv", "--to", "60%", "-o", tmp_path / "model"
    write_labels(tmp_path / "labels.csv", labels)
    assert "match no record" not in ccrwatch("fit", *flags).stderr
    assert read_model(tmp_path / "model").training.cases == sum(each.time_ms <= cut_ms for each in verdicts)
    write_labels(tmp_path / "labels.csv", [*labels, Label("stranger")])
    assert f"1 of {len(labels) + 1} labelled ids match no record" in ccrwatch("fit", *flags).stderr


def test_the_replay_learns_the_other_labels_when_they_come(bank, verdicts, cut_ms, candidate, tmp_path):
    late = [each for each in verdicts if each.time_ms <= cut_ms < each.labelled_at_ms - DAY_MS]
    late = [each for each in late if each.labelled_at_ms < bank.records.times_ms[-100]]
    write_labels(tmp_path / "late.csv", late)
    flags = bank.live, "--model", candidate, "--labels", tmp_path / "late.csv"
    taught, blind = backtest(tmp_path, *flags), backtest(tmp_path, *flags[:3])
    assert taught.model["verdicts_learned"] == len(late) > 5
    is_before = bank.records.times_ms[7200:] <= min(each.labelled_at_ms for each in late)
    assert (taught.scores == blind.scores)[is_before].all()
    assert (taught.scores != blind.scores).any()
    for start in ("60%", format_time(cut_ms + 1)):
        assert backtest(tmp_path, *flags, "--from", start).rows == taught.rows


def test_a_comparison_without_a_case_is_an_error(bank, candidate, tmp_path):
    write_labels(tmp_path / "early.csv", [Label(bank.ids()[0])])
    flags = "backtest", bank.live, "--model", candidate, "--model", bank.model
    said = ccrwatch(*flags, "--labels", tmp_path / "early.csv", "--scores", tmp_path / "s", fails=True).stderr
    assert "4,800 records hold no case to compare the models by: 7,200 more lie in" in said
    assert not (tmp_path / "s").exists()
    assert "add --labels" in ccrwatch(*flags, fails=True).stderr


@pytest.mark.parametrize("start", [(), ("--from", "60%")])
def test_beside_a_newer_model_an_older_one_scores_as_it_does_alone(bank, usual, candidate, tmp_path, start):
    models = "--model", bank.model, "--model", candidate
    compared = backtest(tmp_path, bank.live, "--labels", bank.labels, *models, *start)
    assert compared.ids == bank.ids(7200)
    assert compared.scores.tolist() == usual.scores[7200:].tolist()


def test_an_export_that_saw_the_records_is_compared_as_it_was_fitted(bank, candidate, tmp_path):
    fitted = read_model(bank.model)
    seen = replace(fitted.training, end_ms=int(bank.records.times_ms[-30]))
    learned = read_model(candidate).packed_learner
    write_model(
        replace(fitted, training=seen, packed_learner=learned, origin=fitted.sealed), tmp_path / "export"
    )
    flags = bank.live, "--labels", bank.labels, "--from", "60%", "--model", candidate, "--model"
    exported = backtest(tmp_path, *flags, tmp_path / "export")
    assert exported.ids == bank.ids(7200)
    assert exported.rows == backtest(tmp_path, *flags, bank.model).rows
    assert "is an export that has already learned from these records" in exported.stderr


def test_the_frozen_models_figures_stand_beside_the_learning_ones(bank, usual, tmp_path):
    frozen = backtest(tmp_path, bank.live, "--model", bank.model, "--labels", bank.labels, "--frozen")
    beside = usual.model["if_frozen"]
    assert beside == {key: frozen.model[key] for key in beside}
    assert beside["auc"] != usual.model["auc"]
    assert frozen.model["if_frozen"] is None
    assert f"if frozen  caught {beside['caught']} " in usual.stdout
    assert f"if frozen: {beside['average_precision']['value']:.4f}" in usual.page
