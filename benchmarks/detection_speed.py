"""The default learner's speed and size, beside scikit-learn's SGD and LightGBM.

python -m benchmarks.detection_speed

Run it with OMP_NUM_THREADS=1 and OPENBLAS_NUM_THREADS=1. All times are CPU time.
"""

import time

import lightgbm
import numpy as np
from sklearn.linear_model import SGDClassifier

from benchmarks.detection_driving import Driver, history_of
from ingest.batch import DAY_MS
from ingest.simulator import Part, Simulation
from model.boosted.fitting import fit
from model.envelope import seal
from model.learner import Lesson
from model.objective import CASE

DELAY_MS = 2 * DAY_MS
STREAMS = [  # features, share of cases, records of history and of the live part each
    (30, 0.0001, 2_000_000),
    (1523, 0.0001, 2_000_000),
    (1523, 0.005, 200_000),
    (10_000, 0.001, 100_000),
]
TREES = {"objective": "binary", "learning_rate": 0.05, "num_leaves": 15, "max_bin": 63, "verbose": -1}
TREES |= {"min_data_in_leaf": 40, "lambda_l2": 10, "feature_fraction": 0.5, "num_threads": 1}


def sgd_seconds_a_record(simulation: Simulation) -> float:
    """Predict, then learn, in batches of 2,048 on float32; making the floats is not counted."""
    model, spent_s, records = SGDClassifier(loss="log_loss"), 0.0, 0
    model.partial_fit(np.zeros((2, simulation.features), np.float32), [0, 1], classes=[0, 1])
    for batch, labels, _ in simulation.parts(0, 20_000):
        values, is_case = batch.codes / np.float32(100) - 1, np.zeros(len(batch), int)
        is_case[[row for row, _ in labels]] = 1
        started = time.process_time()
        model.decision_function(values)
        model.partial_fit(values, is_case)
        spent_s, records = spent_s + time.process_time() - started, records + len(batch)
    return spent_s / records


def live_speed() -> None:
    print(
        "| features | cases | µs a record | SGD's µs | ratio | longest call, ms |\n|---|---|---|---|---|---|"
    )
    for features, case_rate, records in STREAMS:
        simulation = Simulation(2 * records, features, case_rate=case_rate)
        driver = Driver(fit(history_of(simulation.history(), DELAY_MS, records // 50_000)), DELAY_MS)
        for _ in driver.run(simulation.live()):
            pass
        ours_s, theirs_s = driver.cpu_s / records, sgd_seconds_a_record(simulation)
        print(
            f"| {features:,} | {case_rate:.2%} | {ours_s * 1e6:.2f} | {theirs_s * 1e6:.1f} "
            f"| {theirs_s / ours_s:.1f} | {driver.longest_call_s * 1e3:.0f} |",
            flush=True,
        )


def fit_speed() -> None:
    print("\n| features | fit on 200,000 records, s | LightGBM's 150 trees, s | ratio |\n|---|---|---|---|")
    for features in (30, 1523):
        history = history_of(Simulation(200_000, features).parts(), DELAY_MS)
        codes, status = (np.concatenate([chunk[field] for chunk in history.read()]) for field in (2, 3))
        started = time.process_time()
        fit(history)
        between = time.process_time()
        lightgbm.train(TREES, lightgbm.Dataset(codes, status), 150)
        ours_s, theirs_s = between - started, time.process_time() - between
        print(f"| {features:,} | {ours_s:.1f} | {theirs_s:.1f} | {theirs_s / ours_s:.1f} |", flush=True)


def state_size() -> None:
    print("\n| verdicts | sealed state at 1,523 incompressible features, MB |\n|---|---|")
    rng = np.random.default_rng(0)
    part = Part.join(Simulation(5000).parts())
    part.batch.codes[:] = rng.integers(256, size=part.batch.codes.shape)
    learner, largest = fit(history_of([part], DELAY_MS)), 0
    for key in range(1, 400_001):
        learner.learn(Lesson(key, CASE, "", key, rng.integers(256, size=1523, dtype=np.uint8), key, False))
        if key % 997 == 0:
            largest = max(largest, len(seal("snapshot", learner.state())))
        if key in (1000, 400_000):
            print(f"| {key:,} | {largest / 1e6:.2f} |", flush=True)


def compile_kernels() -> None:
    simulation = Simulation(60_000, 100)
    list(Driver(fit(history_of(simulation.history(), DELAY_MS)), DELAY_MS).run(simulation.live()))


if __name__ == "__main__":
    compile_kernels()
    live_speed()
    fit_speed()
    state_size()
