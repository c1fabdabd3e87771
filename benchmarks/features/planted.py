"""Does the default search find a planted ratio, product and conjunction, and nothing in pure noise?

python -m benchmarks.features.planted [--records N] [--features N] [--seed N] [--no-recipe]
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.stats import norm, spearmanr

from benchmarks.processes import ccrwatch
from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.files import CcrWriter
from ccrwatch.ingest.codes import FIRST_BIN, LAST_BIN
from ccrwatch.ingest.jit import Flags, Floats
from ccrwatch.ingest.recipe.features import NUMERIC, Scale
from ccrwatch.ingest.recipe.rules import Recipe, recipe_beside
from ccrwatch.model.formulas.file import from_json
from ccrwatch.model.formulas.program import Program
from ccrwatch.model.formulas.words import words

LABELLED_SHARE = 0.7
EDGES = norm.ppf(np.linspace(1e-6, 1 - 1e-6, LAST_BIN + 1))

# Each takes standard normal columns. The product's factors have mean 0, so neither shows much alone.
PLANTED: dict[str, tuple[int, float, Callable[..., Floats]]] = {
    "ratio": (2, 0.5, lambda a, b: np.exp(a / 2) / np.exp(b / 2)),
    "product": (2, 0.6, lambda a, b: a * b),
    "conjunction": (3, 3.0, lambda a, b, c: 1.0 * ((a > 0.8) & (b < -0.6) & (c > 0.7))),
}


def write_history(folder: Path, records: Batch, amounts: list[int], with_recipe: bool) -> None:
    """The columns in `amounts` are log-normal, and the others normal."""
    columns = []
    for slot in range(records.codes.shape[1]):
        edges = (np.exp(EDGES / 2) if slot in amounts else EDGES).round(4).tolist()
        columns.append(Scale(f"x{slot + 1}", NUMERIC, {}, dict(enumerate(edges[:-1], FIRST_BIN)), edges[-1]))
    recipe = Recipe(tuple(columns))
    with (folder / "history.ccr").open("wb") as stream:
        CcrWriter(stream, recipe.layout).write(records)
    if with_recipe:
        recipe_beside(folder / "history.ccr").write_text(recipe.to_json())


def search(folder: Path, records: Batch, is_labelled: Flags, flags: str) -> tuple[float, float]:
    (folder / "labels.csv").write_bytes(b"\n".join([b"id", *records.ids[is_labelled]]))
    cost = ccrwatch(f"features history.ccr --labels labels.csv -o found.json {flags}", folder)
    return cost.cpu_s, cost.peak_mb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--features", type=int, default=1523)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-recipe", action="store_true")
    parser.add_argument(
        "--flags", default="", help="for `ccrwatch features`, such as more seconds on a busy machine"
    )
    args = parser.parse_args()

    rng = np.random.default_rng(args.seed)
    codes = rng.integers(FIRST_BIN, LAST_BIN + 1, (args.records, args.features), dtype=np.uint8)
    free, slots, truth = rng.permutation(args.features).tolist(), {}, {}
    for name, (inputs, _, formula) in PLANTED.items():
        slots[name], normals = [free.pop() for _ in range(inputs)], rng.normal(size=(inputs, args.records))
        codes[:, slots[name]] = np.searchsorted(EDGES, normals.T).clip(FIRST_BIN, LAST_BIN)
        truth[name] = formula(*normals)
    logits = -4.8 + sum(weight * truth[name] for name, (_, weight, _) in PLANTED.items())
    is_labelled = rng.random(args.records) < LABELLED_SHARE / (1 + np.exp(-logits))
    rows = np.arange(args.records)
    records = Batch(rows.astype("S9"), 1_735_689_600_000 + 30_000 * rows, codes)

    print(f"{args.records:,} records, {args.features:,} features, {is_labelled.sum():,} labelled cases\n")
    print("| labels | CPU seconds | peak MB | features | planted | found as | rank correlation |")
    print("|---|--:|--:|--:|---|---|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_history(folder, records, slots["ratio"], not args.no_recipe)
        for labels, labelled in (("planted", is_labelled), ("shuffled", rng.permutation(is_labelled))):
            seconds, megabytes = search(folder, records, labelled, args.flags)
            features = from_json((folder / "found.json").read_text(encoding="utf-8")).features
            values = Program(features).evaluate(codes)
            head = f"| {labels} | {seconds:.0f} | {megabytes:.0f} | {len(features)} |"
            if labels == "shuffled":
                print(f"{head} nothing | {'; '.join(words(each.tree) for each in features) or 'nothing'} | |")
                continue
            for name in PLANTED:
                matches = [
                    (abs(spearmanr(row, truth[name]).statistic), words(feature.tree))
                    for feature, row in zip(features, values, strict=True)
                    if {variable.slot for variable in feature.tree.variables} == set(slots[name])
                ]
                correlation, found = max(matches, default=(0.0, "not found"))
                print(f"{head} {name} | `{found}` | {correlation:.3f} |", flush=True)
                head = "| | | | |"


if __name__ == "__main__":
    main()
