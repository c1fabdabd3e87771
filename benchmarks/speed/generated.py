"""A features file of 25 generated features, to time the worker with."""

from pathlib import Path

import numpy as np

from ccrwatch.model.formulas.file import FeatureSet, to_json
from ccrwatch.model.formulas.parsing import parse
from ccrwatch.model.formulas.tree import Feature
from ccrwatch.model.scoring.fitted import Model
from ccrwatch.model.search.generation.scales import describe_slot

SHAPES = (
    "ratio({}, {})",
    "all(cumulative({}, 150), negate(cumulative({}, 60)), cumulative({}, 100))",
    "product(segments({}, 20, 120), segments({}, 180, 90))",
    "segments(difference({}, {}), 0, 80)",
    "log(product({}, {}))",
)


def write_features(model: Model, path: Path) -> None:
    """Five of each shape, on inputs of their own: wider than what a search usually finds."""
    slots = np.random.default_rng(0).permutation(model.statistics.kept)[:75].tolist()
    variables = [describe_slot(slot, model.statistics.counts[slot], None) for slot in slots]
    by_name = {variable.text: variable for variable in variables if variable.scale == "linear"}
    names = np.resize(list(by_name), (25, 3))
    trees = [parse(shape.format(*three), by_name) for shape, three in zip(5 * SHAPES, names, strict=True)]
    chosen = FeatureSet(model.layout.recipe, 0.8, tuple(map(Feature, trees)))
    path.write_text(to_json(chosen), encoding="utf-8")
