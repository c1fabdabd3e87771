from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.labels import read_labels
from ccrwatch.ingest.simulator import NEW_TYPE, Simulation
from ccrwatch.ingest.simulator.payments import payments
from ccrwatch.worker.cli.files.simulate import command

SIMULATION = Simulation(records=60_000, case_rate=0.01)


def table(simulation):
    return pl.concat(part.frame for part in payments(simulation))


@pytest.fixture(scope="module")
def frame():
    types = {case.id: case.case_type for part in payments(SIMULATION) for case in part.truth}
    return table(SIMULATION).with_columns(type=pl.col("id").replace_strict(types, default=None))


@pytest.mark.parametrize(
    "simulation",
    [
        Simulation(records=2),
        Simulation(records=999, case_rate=1, days=1),
        Simulation(records=500, case_rate=0),
    ],
)
def test_any_size_is_exact_in_order_and_repeats_by_its_seed(simulation):
    made = table(simulation)
    assert made["id"].n_unique() == made.height == simulation.records
    assert made["time"].is_sorted()
    assert made.equals(table(simulation))
    assert not made["amount"].equals(table(replace(simulation, seed=1))["amount"])


def test_card_numbers_are_sound_test_numbers(frame):
    assert frame["card"].n_unique() == 1000
    for number in frame["card"].unique():
        assert (number[:6], len(number)) in {("400000", 16), ("555555", 16)}
        doubled = "".join(str(int(digit) * 2) for digit in number[::2])
        assert sum(map(int, doubled + number[1::2])) % 10 == 0


def test_labels_are_late_and_partial_and_one_pattern_comes_later(frame):
    labels = [label for part in payments(SIMULATION) for label in part.labels]
    assert len(labels) / frame["type"].count() == pytest.approx(0.7, abs=0.06)
    assert all(DAY_MS <= label.labelled_at_ms - label.time_ms <= 3 * DAY_MS for label in labels)
    before = frame["type"][: SIMULATION.new_type_from_record].drop_nulls()
    assert set(before) == {"S1", "T2", "C3"}
    assert len(before) / SIMULATION.new_type_from_record == pytest.approx(0.01, rel=0.2)
    assert NEW_TYPE in {label.case_type for label in labels}


def test_history_finds_the_fraud_that_a_payments_own_columns_do_not(frame):
    is_case = frame["type"].is_not_null().to_numpy()
    names = pl.col("category", "country", "channel").rank("dense")
    own = frame.select("amount", names, pl.col("time").dt.hour())
    met, one = pl.int_range(pl.len()).over("card", "merchant"), pl.col("amount") * 0 + 1
    history = frame.select(
        *(
            one.rolling_sum_by("time", window).over(entity).alias(entity + window)
            for entity in ("card", "terminal")
            for window in ("15m", "6h", "3d")
        ),
        met=met,
        unusual=pl.col("amount") / (pl.col("amount").cum_sum() / one.cum_sum()).over("card"),
    )

    def precision(features):
        trees = HistGradientBoostingClassifier(max_iter=40, l2_regularization=5, early_stopping=False)
        trees.fit(features[:45_000].to_numpy(), is_case[:45_000])
        return average_precision_score(
            is_case[45_000:], trees.decision_function(features[45_000:].to_numpy())
        )

    alone, with_history = precision(own), precision(own.hstack(history))
    assert alone < 0.15
    assert 3 * alone < with_history < 0.9


def test_simulate_writes_the_payments_where_they_are_not_taken_for_labels(tmp_path):
    arguments = ["-o", tmp_path, "--records", "3000", "--features", "5", "--case-rate", "2%"]
    assert CliRunner().invoke(command, arguments).exit_code == 0
    whole, history, live = (
        pl.read_csv(tmp_path / f"raw/{name}.csv") for name in ("payments", "history", "live")
    )
    assert (history.height, live.height) == (1500, 1500)
    assert whole.equals(pl.concat([history, live]))
    labels, truth = (set(read_labels([tmp_path / f"raw/{name}.csv"]).by_id) for name in ("labels", "truth"))
    assert set() < labels < truth < set(whole["id"])
    assert not np.isin(list(read_labels([tmp_path]).by_id), whole["id"]).any()
