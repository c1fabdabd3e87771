from dataclasses import replace

import numpy as np
import pytest

from ccrwatch.ingest.batch import DAY_MS, id_keys
from ccrwatch.ingest.ccr import files
from ccrwatch.ingest.ccr.layout import HEADER_BYTES
from ccrwatch.ingest.labels import Label, read_labels, write_labels
from ccrwatch.ingest.verdict import DEFAULT_LABEL_DELAY_MS
from ccrwatch.model.core.arithmetic import uniform
from ccrwatch.worker.jobs.model_files import read_model
from ccrwatch.worker.replay import replay, sample
from tests.commands import ccrwatch
from tests.worker.backtest.runs import backtest, write_records


def live_verdicts(bank):
    found = read_labels([bank.labels]).verdicts(bank.records, DEFAULT_LABEL_DELAY_MS)
    return sorted((verdict for _, verdict in found), key=lambda verdict: verdict.labelled_at_ms)


def test_a_records_score_does_not_depend_on_the_partition_it_lands_in(bank, tmp_path):
    flags = [bank.live, "--model", bank.model, "--labels", bank.labels]
    one, many = (backtest(tmp_path, *flags, "--frozen", "--partitions", count) for count in (1, 48))
    assert one.ids == many.ids == bank.ids()
    assert one.scores.tobytes() == many.scores.tobytes()


@pytest.mark.parametrize("sampled", [1, 0.5])
def test_no_result_depends_on_files_batches_threads_or_outputs(bank, tmp_path, monkeypatch, sampled):
    records = bank.records[:4000]
    jitter_ms = np.random.default_rng(0).integers(-1_500_000, 1_500_000, len(records))
    records = replace(records, times_ms=records.times_ms + 1_500_000 + jitter_ms)
    # Due at once, so that many could come before their own records.
    write_labels(tmp_path / "labels.csv", [Label(each.id) for each in live_verdicts(bank)])
    flags = ["--model", bank.model, "--labels", tmp_path / "labels.csv", "--label-delay", 0]
    flags += ["--partitions", 3, "--sampled", sampled]
    whole = backtest(
        tmp_path, write_records(tmp_path / "all.ccr", bank.layout, records), *flags, "--threads", 1
    )

    monkeypatch.setattr(files, "MAX_BATCH_RECORDS", 37)
    monkeypatch.setattr(replay, "_RECORDS_A_CHUNK", 1)
    parts = [
        write_records(tmp_path / f"{rows.start}.ccr", bank.layout, records[rows])
        for rows in (slice(0, 1), slice(1, 2500), slice(2500, None))
    ]
    cut = backtest(tmp_path, *parts, *flags, "--threads", 3)
    assert cut.rows == whole.rows == backtest(tmp_path, *parts, *flags, results=False).rows
    assert cut.results == whole.results | {"source": cut.results["source"]}


def test_a_label_changes_no_score_before_its_arrival(bank, usual, tmp_path):
    verdicts = live_verdicts(bank)
    write_labels(tmp_path / "early.csv", verdicts[:40])
    blind = backtest(tmp_path, bank.live, "--model", bank.model, "--labels", tmp_path / "early.csv")
    is_before = bank.records.times_ms <= verdicts[40].labelled_at_ms
    assert (blind.scores == usual.scores)[is_before].all()
    assert (blind.scores != usual.scores)[~is_before].any()


def test_a_record_that_comes_after_its_own_label_is_still_scored_first(bank, tmp_path):
    late = [bank.ids().index(each.id) for each in live_verdicts(bank)[:60]]
    order = np.r_[np.delete(np.arange(9000), late), late, 9000:12_000]
    path = bank.write(tmp_path / "late.ccr", order)
    write_labels(tmp_path / "labels.csv", live_verdicts(bank)[:60])
    taught = backtest(tmp_path, path, "--model", bank.model, "--labels", tmp_path / "labels.csv")
    is_same = taught.scores == backtest(tmp_path, path, "--model", bank.model).scores
    assert is_same[: 9000 - len(late) + 1].all()
    assert not is_same.all()
    assert "came late" in taught.stderr


def test_files_in_the_wrong_order_are_refused_unless_nothing_is_learned(bank, tmp_path):
    paths = [bank.write(tmp_path / "b.ccr", slice(6000, None)), bank.write(tmp_path / "a.ccr", slice(6000))]
    flags = [*paths, "--model", bank.model, "--labels", bank.labels]
    assert "not in time order" in ccrwatch("backtest", *flags, "--scores", tmp_path / "s", fails=True).stderr
    assert not (tmp_path / "s").exists()
    assert len(backtest(tmp_path, *flags, "--frozen").rows) == 12_000


def test_a_frozen_model_and_the_truth_teach_nothing(bank, tmp_path):
    flags = [bank.live, "--model", bank.model]
    logits = read_model(bank.model).new_learner().predictor.score(bank.records.codes)
    frozen = backtest(tmp_path, *flags, "--labels", bank.labels, "--frozen")
    assert frozen.scores == pytest.approx(1 / (1 + np.exp(-logits)), rel=1e-12)
    judged = backtest(tmp_path, *flags, "--truth", bank.folder / "truth.csv")
    assert judged.rows == backtest(tmp_path, *flags).rows
    assert judged.results["cases"] > frozen.results["cases"]
    assert not judged.model["precision_is_lower_bound"]


def test_the_training_range_is_skipped_unless_asked_for(bank, usual, tmp_path):
    flags = ["--model", bank.model, "--labels", bank.labels]
    both = backtest(tmp_path, bank.history, bank.live, *flags)
    assert both.rows == usual.rows
    assert "Skipped 12,000 records in the training range" in both.stderr
    assert (
        "all 12,000 records lie in the training range"
        in ccrwatch("backtest", bank.history, *flags, fails=True).stderr
    )
    assert len(backtest(tmp_path, bank.history, *flags, "--in-sample", "--to", "10%").rows) == 1200


def test_models_of_other_widths_and_ranges_are_compared_on_the_same_records(bank, usual, tmp_path):
    narrow = replace(bank.records, codes=bank.records.codes[:, :30].copy())[:3000]
    history = write_records(tmp_path / "narrow.ccr", replace(bank.layout, slots=30), narrow)
    ccrwatch("fit", history, "--labels", bank.labels, "-o", tmp_path / "later", "--alerts-per-day", 20)
    flags = [bank.live, "--labels", bank.labels, "--model", tmp_path / "later"]
    both, alone = backtest(tmp_path, *flags, "--model", bank.model, report=True), backtest(tmp_path, *flags)
    assert list(both.rows[0]) == ["id", "score", "alert", "score_2", "alert_2"]
    assert both.ids == bank.ids(3000)
    assert both.model == alone.model
    first, second = both.results["models"]
    assert second["caught"] - first["caught"] == second["gained_on_first"] - second["lost_on_first"]
    assert "Side by side" in both.page


def test_a_sample_gives_the_alerts_and_precision_of_the_whole(bank, tmp_path):
    flags = ["--model", bank.model, "--labels", bank.labels, "--alerts-per-day", 60]
    is_labelled = np.isin(bank.ids(), [each.id for each in live_verdicts(bank)])
    path = bank.write(tmp_path / "sample.ccr", is_labelled | (np.random.default_rng(0).random(12_000) < 0.2))
    whole, scaled = (
        backtest(tmp_path, bank.live, *flags).model,
        backtest(tmp_path, path, *flags, "--sampled", 0.2).model,
    )
    for key in ("records", "alerts", "caught", "predicted_cases"):
        assert scaled[key] == pytest.approx(whole[key], rel=0.25), key
    assert scaled["precision"]["low"] < whole["precision"]["value"] < scaled["precision"]["high"]


def test_the_budget_and_the_threshold_can_be_overridden(bank, usual, tmp_path):
    flags = [bank.live, "--model", bank.model, "--labels", bank.labels]
    fixed = backtest(tmp_path, *flags, "--threshold", 0.3)
    assert (fixed.alerts == (usual.scores >= 0.3)).all()
    assert fixed.model["id"] == usual.model["id"]
    assert backtest(tmp_path, *flags, "--alerts-per-day", 80).model["alerts_per_day"] == pytest.approx(
        80, rel=0.15
    )


def test_a_file_without_a_header_is_read_by_the_models_layout(bank, usual, tmp_path):
    (tmp_path / "own.ccr").write_bytes(b"#" * HEADER_BYTES + bank.live.read_bytes()[HEADER_BYTES:])
    assert (
        backtest(tmp_path, tmp_path / "own.ccr", "--model", bank.model, "--labels", bank.labels).rows
        == usual.rows
    )


def test_what_cannot_be_replayed_is_refused_with_its_cause(bank, tmp_path):
    foreign = write_records(tmp_path / "foreign.ccr", replace(bank.layout, recipe="other"), bank.records[:9])
    for arguments, cause in [
        ([foreign], "foreign.ccr: binned by recipe other"),
        ([], "either .ccr files or --topic"),
        ([bank.model], "no CCR1 header"),
        ([bank.labels], "carries no recipe to encode a table"),
        ([bank.live, "--from", "2031-01-01"], "no records are in the range"),
        ([bank.live, "--offsets", "0-5"], "--offsets is for --topic"),
        ([bank.live, "--offsets", "9-5"], "not a range of offsets"),
        ([bank.live, "--labels", bank.labels, "--scores", bank.labels], "also reads or writes"),
        ([bank.live, "--json", tmp_path / "a", "--report", tmp_path / "a"], "also reads or writes"),
    ]:
        assert cause in ccrwatch("backtest", *arguments, "--model", bank.model, fails=True).stderr


def test_the_drift_sample_is_the_records_with_the_lowest_draws(bank):
    draws = [uniform(key ^ np.uint64(sample._SALT)) for key in id_keys(bank.records.ids)]
    assert sample.id_draws(bank.records.ids).tolist() == draws
    kept = sample.HashSample(40)
    for start in range(0, 12_000, 700):
        kept.add(bank.records[start : start + 700])
    assert (kept.codes() == bank.records.codes[np.argsort(draws)[:4096]]).all()


def test_odd_timestamps_do_not_stretch_the_period(bank, usual, tmp_path):
    times_ms = bank.records.times_ms.copy()
    times_ms[[500, 9000]] += [30_000 * DAY_MS, -15_000 * DAY_MS]
    path = write_records(tmp_path / "odd.ccr", bank.layout, replace(bank.records, times_ms=times_ms))
    odd = backtest(tmp_path, path, "--model", bank.model, "--labels", bank.labels)
    assert odd.results["days"] == usual.results["days"]
    assert [day["records"] for day in odd.model["by_day"] if not day["in_period"]] == [1, 1]
