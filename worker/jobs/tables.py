"""Write a table's recipe, and its records and labels. Each job writes all of its files or none."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ccrwatch.ingest.ccr.files import CcrWriter
from ccrwatch.ingest.labels import read_labels, write_labels
from ccrwatch.ingest.recipe.choices import Choices
from ccrwatch.ingest.recipe.encoding import EncodedTable, Settings
from ccrwatch.ingest.recipe.learning import Learned, learn_recipe
from ccrwatch.ingest.recipe.rules import Recipe, read_recipe, recipe_beside
from ccrwatch.ingest.verdict import DEFAULT_LABEL_DELAY_MS
from ccrwatch.worker.files import check_writable, replacing


class Encoded(NamedTuple):
    recipe: Recipe
    table: EncodedTable
    cases: int
    is_stream: bool  # the records went to a pipe or a device


def write_recipe(
    table: Path,
    output: Path,
    choices: Choices,
    labels: Sequence[Path] = (),
    label_delay_ms: int = DEFAULT_LABEL_DELAY_MS,
) -> Learned:
    check_writable(output, [table, *labels])
    with replacing(output) as scratch:
        learned = learn_recipe(table, choices, read_labels(labels) if labels else None, label_delay_ms)
        scratch.write_text(learned.recipe.to_json(), encoding="utf-8")
    return learned


def write_records(
    table: Path,
    recipe_path: Path,
    output: Path,
    labels_out: Path | None,
    settings: Settings,
    label_paths: Sequence[Path] = (),
) -> Encoded:
    """A copy of the recipe is left beside the records, where `fit` finds the features' names."""
    recipe = read_recipe(recipe_path)
    is_stream = output.exists() and not output.is_file()
    is_beside = recipe_beside(output).resolve() == recipe_path.resolve()
    copy = None if is_stream or is_beside else recipe_beside(output)
    written = [path for path in (output, labels_out, copy) if path]
    for place, path in enumerate(written):
        check_writable(path, [table, recipe_path, *label_paths, *written[:place]])
    with ExitStack() as outputs:
        records_path = outputs.enter_context(replacing(output))
        labels_path = labels_out and outputs.enter_context(replacing(labels_out))
        given = read_labels(label_paths) if label_paths else None
        settings = replace(settings, with_labels=labels_out is not None, labels=given)
        encoded = EncodedTable(table, recipe, settings, None if is_stream else output.parent)
        with records_path.open("wb") as stream:
            writer = CcrWriter(stream, recipe.layout)
            for batch in encoded.batches():
                writer.write(batch)
        labels = encoded.labels()
        if labels_path:
            write_labels(labels_path, labels)
        if copy:
            outputs.enter_context(replacing(copy)).write_text(recipe.to_json(), encoding="utf-8")
    return Encoded(recipe, encoded, len(labels), is_stream)
