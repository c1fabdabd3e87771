"""Which columns look like entities: a card, a customer or a shop, whose values recur."""

import polars as pl

from ccrwatch.ingest.recipe.choices import Choices
from ccrwatch.ingest.recipe.features import NOMINAL, NUMERIC, Scale
from ccrwatch.ingest.recipe.leaks import has_id_name
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.tables.cells import name_words

_ENTITY_WORDS = frozenset(
    "card pan cc account acct iban customer client user member device ip email phone terminal atm "  # noqa: SIM905
    "merchant shop store seller buyer payer payee sender receiver beneficiary issuer bin".split()
)
_FEWEST_NAMED, _FEWEST_UNNAMED = 20, 200  # values; a column with fewer is a category
_MOST_DISTINCT = 0.95  # of the cells
_MOST_SHOWN = 6


def likely_entities(sample: pl.DataFrame, choices: Choices, recipe: Recipe) -> list[str]:
    """In the table's order. Dates, amounts and other measures never are."""
    roles = {choices.id_column, choices.time_column, choices.label_column, choices.amount, *choices.ignored}
    likely = []
    for feature in recipe.features:
        name, words = feature.column, name_words(feature.column)
        is_named = bool(_ENTITY_WORDS.intersection(words[-1:])) or has_id_name(name)
        is_whole = isinstance(feature, Scale) and feature.kind == NUMERIC and feature.is_whole
        if name in roles or not (feature.kind == NOMINAL or (is_whole and is_named)):
            continue
        cells = sample[name].drop_nulls()
        if (
            (_FEWEST_NAMED if is_named else _FEWEST_UNNAMED)
            <= cells.n_unique()
            <= _MOST_DISTINCT * len(cells)
        ):
            likely.append(name)
    return likely[:_MOST_SHOWN]
