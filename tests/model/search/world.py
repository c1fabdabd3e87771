"""A few variables of each scale, and histories whose truth is known."""

import numpy as np
from scipy.special import expit

from ccrwatch.ingest.batch import DAY_MS
from ccrwatch.ingest.recipe.binning import learn_nominal, ordinal
from ccrwatch.ingest.recipe.features import NUMERIC, Scale
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.model.core.objective import CASE
from ccrwatch.model.core.statistics import StatisticsBuilder
from ccrwatch.model.core.training import Examples, TrainingSet
from ccrwatch.model.formulas.file import FeatureSet, to_json
from ccrwatch.model.formulas.parsing import parse
from ccrwatch.model.formulas.program import Program
from ccrwatch.model.formulas.tree import Feature
from ccrwatch.model.search.generation.scales import describe_slot
from ccrwatch.model.search.generation.space import SearchSpace
from ccrwatch.model.search.sample import draw

COUNTRIES = ["NL", "DE", "FR", "BE", "ES", "IT", "PL", "SE"]


def numeric(name, edges):
    return Scale(name, NUMERIC, {}, dict(enumerate(np.round(edges, 3).tolist(), 1)), float(edges[-1]) + 1)


def recipe_of(width):
    named = (
        numeric("amount", 10.0 * np.arange(1, 201)),
        numeric("income", np.geomspace(200, 2000, 200)),
        numeric("balance", np.arange(-100.0, 100)),
        learn_nominal("country", [(name, 100 - rank) for rank, name in enumerate(COUNTRIES)]),
        ordinal("school", ["primary", "secondary", "higher"]),
    )
    return Recipe(named + tuple(numeric(f"x{slot}", np.arange(-100.0, 100)) for slot in range(5, width)))


def draw_codes(records, width, rng):
    """`amount` is empty in 2% of the records."""
    codes = rng.integers(1, 201, (records, width), dtype=np.uint8)
    for slot in (3, 4):
        codes[:, slot] = rng.choice(list(RECIPE.features[slot].levels), records)
    codes[rng.random(records) < 0.02, 0] = 0
    return codes


def statistics_of(codes):
    builder = StatisticsBuilder(codes.shape[1])
    builder.add(codes)
    return builder.build()


RECIPE = recipe_of(12)
CODES = draw_codes(4000, 12, np.random.default_rng(0))
VARIABLES = {
    f"F{slot + 1:04d}": describe_slot(slot, counts, RECIPE)
    for slot, counts in enumerate(statistics_of(CODES).counts)
}
AMOUNT, INCOME, BALANCE, COUNTRY, SCHOOL = list(VARIABLES.values())[:5]


def tree_of(text):
    """A formula may name variables as well as slots."""
    return parse(text, VARIABLES | {variable.name: variable for variable in VARIABLES.values()})


def values_of(tree, codes=CODES):
    return Program([Feature(tree_of(tree) if isinstance(tree, str) else tree)]).evaluate(codes)[0]


def file_of(*formulas, c=0.8):
    return to_json(FeatureSet(RECIPE.name, c, tuple(Feature(tree_of(text)) for text in formulas)))


def label(logits, c, rng):
    return rng.random(len(logits)) < c * expit(logits)


def history_of(codes, labelled, sampled=1.0, days=30, label_delay_ms=DAY_MS):
    rows = np.flatnonzero(labelled | (np.random.default_rng(0).random(len(codes)) < sampled))
    status = (CASE * labelled[rows]).astype(np.int8)
    times_ms = rows * (days * DAY_MS // len(codes))
    examples = Examples(rows.astype(np.uint64), times_ms, codes[rows], status, np.zeros(len(rows), "S2"))
    statistics, cases = statistics_of(examples.codes), int(labelled.sum())
    return TrainingSet(
        lambda: iter([examples]), statistics, len(rows), cases, 0, days * DAY_MS, 1 / sampled, label_delay_ms
    )


def space_of(codes, labelled):
    history = history_of(codes, labelled)
    return SearchSpace(draw(history, 0), history.statistics, recipe_of(codes.shape[1]))
