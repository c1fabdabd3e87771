"""Learn a recipe from a table."""

from __future__ import annotations

import shlex
import zlib
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ccrwatch.ingest.ccr.layout import MAX_ID_BYTES, Layout
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.history.spec import VERSION, Specification
from ccrwatch.ingest.labels import Labels
from ccrwatch.ingest.privacy import quoted
from ccrwatch.ingest.recipe.choices import Choices, as_in_table
from ccrwatch.ingest.recipe.column_learner import ColumnLearner
from ccrwatch.ingest.recipe.derived import history_scales, salt_of
from ccrwatch.ingest.recipe.encoding import Settings
from ccrwatch.ingest.recipe.entities import likely_entities
from ccrwatch.ingest.recipe.kinds import plain_numbers
from ccrwatch.ingest.recipe.readings import Reading, entity_readings, readings
from ccrwatch.ingest.recipe.rows import time_origin_ms, times_ms_of
from ccrwatch.ingest.recipe.rules import Recipe
from ccrwatch.ingest.recipe.sampling import Sample, draw_sample
from ccrwatch.ingest.tables.columns import ColumnReader, texts
from ccrwatch.ingest.tables.numbers import label_key
from ccrwatch.ingest.tables.table import Table
from ccrwatch.ingest.verdict import DEFAULT_LABEL_DELAY_MS

_ID_WIDTHS = (Layout.id_bytes, 64, 128, MAX_ID_BYTES)


class Learned(NamedTuple):
    recipe: Recipe
    sample: Sample
    notes: list[str]
    readings: list[Reading]


def learn_recipe(
    path: Path | str,
    choices: Choices,
    labels: Labels | None = None,
    label_delay_ms: int = DEFAULT_LABEL_DELAY_MS,
) -> Learned:
    """`labels`, or else the label column's, give the history its confirmed cases."""
    table = Table(path, choices.named_columns)
    choices = as_in_table(choices, table)
    specification = Specification(tuple(choices.entities), choices.amount, choices.zone)
    reader = ColumnReader(table, choices.decimal, choices.date_order)
    time_column = choices.time_column
    recipe = Recipe(
        features=(),
        id_column=choices.id_column,
        time_column=time_column,
        time_unit_ms=choices.time_unit_ms,
        time_origin_ms=time_origin_ms(reader, time_column, choices.time_unit_ms) if time_column else 0,
        label_column=choices.label_column,
        positive=tuple(choices.positive),
        seed=choices.seed,
    )
    sample = draw_sample(reader, recipe, choices.bounds, _fractional_columns(reader, choices))
    _require_cases(table, recipe, sample)
    learner = ColumnLearner(reader, sample, choices, recipe)
    features, spelling = learner.features(), reader.spelling
    recipe = replace(
        recipe,
        features=features,
        amount=choices.amount,
        carry=tuple(choices.carry),
        id_bytes=min(width for width in _ID_WIDTHS if width >= sample.longest_id_bytes),
        decimal=spelling.decimal,
        date_order=spelling.date_order,
        decimal_by_column=spelling.decimal_by_column,
        date_order_by_column=spelling.date_order_by_column,
    )
    row = {name: sample.frame[name][0] for name in recipe.feature_names}
    checksum = zlib.crc32(
        recipe.row_codes(row, 0 if learner.times_ms is None else int(learner.times_ms[0])).data
    )
    recipe = replace(recipe, own_table=(sample.table_rows, sample.first_row, checksum))
    shown = list(readings(recipe, sample.frame, learner.times_ms, learner.is_case))
    notes = table.notes + learner.notes
    if choices.entities and time_column and reader.head is not None:
        times_ms = times_ms_of(reader, reader.head, time_column, recipe.time_style)
        salt = salt_of(reader.head[choices.entities[0]], times_ms)
        recipe = replace(recipe, zone=choices.zone, salt=salt, history_version=VERSION)
        settings = Settings(
            decimal=choices.decimal,
            date_order=choices.date_order,
            labels=labels,
            label_delay_ms=label_delay_ms,
        )
        scales, warnings = history_scales(table.path, recipe, specification, choices.bounds, settings)
        recipe = replace(recipe, features=(*features, *scales), entities=specification.entities)
        shown += entity_readings(recipe, sample.frame)
        notes += warnings
    elif likely := likely_entities(sample.frame, choices, recipe):
        options = " ".join(f"--entity {shlex.quote(name)}" for name in likely)
        verb = "looks like an entity" if len(likely) == 1 else "look like entities"
        timed = "" if time_column else " and --time"
        notes.insert(
            0, f"{', '.join(likely)} {verb}. For features from their history, pass {options}{timed}."
        )
    return Learned(recipe, sample, notes, shown)


def _fractional_columns(reader: ColumnReader, choices: Choices) -> list[str]:
    """Columns that the first rows show to be numbers, which are faster to parse as such."""
    if reader.head is None:
        return []
    return [
        column.name
        for column in reader.head
        if column.name not in choices.named_columns
        and (values := plain_numbers(column)) is not None
        and (values > np.floor(values)).any()
        and reader.decimal_of(column.name) == "point"
    ]


def _require_cases(table: Table, roles: Recipe, sample: Sample) -> None:
    found = set(map(label_key, sample.case_labels))
    absent = [label for label in roles.positive or ("1",) if label_key(label) not in found]
    if roles.label_column and absent:
        seen = ", ".join(map(quoted, texts(sample.frame[roles.label_column]).unique(maintain_order=True)[:5]))
        raise InputError(
            f"{table.path}: no row has {roles.label_column} = {absent[0]}; the column holds {seen}. "
            "Name the label of a case with --positive"
        )
