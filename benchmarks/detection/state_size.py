"""The size of the default learner's state as verdicts pile up, on records that cannot be compressed.

python -m benchmarks.detection.state_size
"""

import numpy as np

from benchmarks.detection.driving import history_of
from benchmarks.markdown import header, row
from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.simulator import Part, Simulation
from ccrwatch.model.core.envelope import seal
from ccrwatch.model.core.learner import Lesson
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.learners.boosted.fitting import fit


def main() -> None:
    header("verdicts", "largest state so far at 1,523 features, MB")
    rng = np.random.default_rng(0)
    part = Part.join(Simulation(5000).parts())
    part.batch.codes[:] = rng.integers(256, size=part.batch.codes.shape)
    learner, largest = fit(history_of([part], 2 * DAY_MS)), 0
    for key in range(1, 100_001):
        learner.learn(Lesson(key, CASE, "", key, rng.integers(256, size=1523, dtype=np.uint8), key, False))
        if key % 1999 == 0:
            largest = max(largest, len(seal("snapshot", learner.state())))
        if key in (10_000, 100_000):
            row(f"{key:,}", f"{largest / 1e6:.2f}")


if __name__ == "__main__":
    main()
