"""The CPU seconds a record that tl2cgen and lleaves take, once each has compiled LightGBM's trees.

It runs in an environment of its own. It reads trees.txt and records.npz, and writes seconds.json.
"""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import lleaves
import numpy as np
import tl2cgen
import treelite

TURNS = 5


def with_tl2cgen(values: np.ndarray, quantize: int) -> Callable[[], np.ndarray]:
    """Branches are laid out by how often these very records take them. Making its matrix is not counted."""
    trees, matrix = treelite.frontend.load_lightgbm_model("trees.txt"), tl2cgen.DMatrix(values)
    tl2cgen.annotate_branch(trees, matrix, "branches.json", nthread=1)
    library, params = f"./trees-{quantize}.so", {"annotate_in": "branches.json", "quantize": quantize}
    tl2cgen.export_lib(trees, "gcc", library, params, nthread=1, options=["-march=native"])
    return partial(tl2cgen.Predictor(library, nthread=1).predict, matrix)


def with_lleaves(values: np.ndarray, dtype: type) -> Callable[[], np.ndarray]:
    trees = lleaves.Model("trees.txt")
    trees.compile(use_fp64=dtype is np.float64)
    return partial(trees.predict, values.astype(dtype), n_jobs=1)


def seconds(predict: Callable[[], np.ndarray], expected: np.ndarray) -> float:
    np.testing.assert_allclose(predict().ravel(), expected, rtol=1e-3)
    costs = []
    for _ in range(TURNS):
        started = time.process_time()
        predict()
        costs.append(time.process_time() - started)
    return min(costs) / len(expected)


def main() -> None:
    records = np.load("records.npz")
    values, scores = records["codes"].astype(np.float64), records["scores"]
    fastest = {
        "tl2cgen": min(seconds(with_tl2cgen(values, quantize), scores) for quantize in (0, 1)),
        "lleaves": min(seconds(with_lleaves(values, dtype), scores) for dtype in (np.float32, np.float64)),
    }
    Path("seconds.json").write_text(json.dumps(fastest))


if __name__ == "__main__":
    main()
