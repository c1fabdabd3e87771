"""What 25 generated features cost in a shard, beside the default method on the same records.

python -m benchmarks.features_speed [--records N] [--features N]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.tables import CCRWATCH, measure
from ingest.batch import Batch, id_keys
from ingest.ccr.files import CcrFile
from model.features.formulas.file import FeatureSet, to_json
from model.features.formulas.parsing import parse
from model.features.formulas.tree import Feature
from model.features.generation.scales import describe_slot
from model.fitted import Model
from model.learner import Records

SHAPES = (
    "ratio({}, {})",
    "all(cumulative({}, 150), negate(cumulative({}, 60)), cumulative({}, 100))",
    "product(segments({}, 20, 120), segments({}, 180, 90))",
    "segments(difference({}, {}), 0, 80)",
    "log(product({}, {}))",
)
BATCH_SIZES = (100, 2000)


def write_features(model: Model, path: Path) -> None:
    """Five of each shape, on inputs of their own: wider than what a search usually finds."""
    slots = np.random.default_rng(0).permutation(model.statistics.kept)[:75].tolist()
    variables = [describe_slot(slot, model.statistics.counts[slot], None) for slot in slots]
    by_name = {variable.text: variable for variable in variables if variable.scale == "linear"}
    names = np.resize(list(by_name), (25, 3))
    trees = [parse(shape.format(*three), by_name) for shape, three in zip(5 * SHAPES, names, strict=True)]
    chosen = FeatureSet(model.layout.recipe, 0.8, tuple(map(Feature, trees)))
    path.write_text(to_json(chosen), encoding="utf-8")


def nanoseconds(work: Callable[[Records], object], records: Records, size: int) -> float:
    """For each record, in batches that were just copied, as a worker's are."""
    spent = 0.0
    for first in range(0, len(records.keys), size):
        batch = Records._make(column[first : first + size].copy() for column in records)
        started = time.process_time()
        work(batch)
        spent += (time.process_time() - started) * (first > 0)  # the first call loads the kernels
    return 1e9 * spent / (len(records.keys) - size)


def costs(model: Model, records: Records, size: int) -> tuple[float, float]:
    learner = model.new_learner()
    scoring = nanoseconds(lambda batch: learner.score(batch.codes), records, size)
    return scoring, nanoseconds(lambda batch: learner.step(batch, 1.0, np.inf), records, size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=200_000)
    parser.add_argument("--features", type=int, default=1523)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def fitted(flags: str) -> Model:
            measure([[*CCRWATCH, *f"fit history.ccr --labels labels.csv -o model {flags}".split()]], folder)
            return Model.unseal((folder / "model").read_bytes())

        measure(
            [[*CCRWATCH, *f"simulate -o . --records {args.records} --features {args.features}".split()]],
            folder,
        )
        default = fitted("")
        write_features(default, folder / "features.json")
        generated = fitted("--features features.json")
        live = Batch.join(list(CcrFile(folder / "live.ccr").batches()))
    clock_ms = live.times_ms[0] + 9 * np.arange(len(live))  # ten million records a day
    records = Records(id_keys(live.ids), clock_ms, live.codes)

    print("| batch | scoring, ns a record | scoring and learning | the default method's | ratio |")
    print("|--:|--:|--:|--:|--:|")
    for size in BATCH_SIZES:
        (scoring, stepping), (_, usual) = costs(generated, records, size), costs(default, records, size)
        print(f"| {size:,} | {scoring:.0f} | {stepping:.0f} | {usual:.0f} | {stepping / usual:.2f} |")


if __name__ == "__main__":
    main()
